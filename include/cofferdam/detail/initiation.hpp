#pragma once

#include <cofferdam/error.hpp>

#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/deferred.hpp>

#include <memory>
#include <utility>

namespace cofferdam::detail {

struct insider;

template <class... Values>
using handler = boost::asio::any_completion_handler<void(error_code, Values...)>;

/// Passes an operation to the compiled function `Start`. `cancel_after` needs the executor.
template <class State, auto Start>
struct initiation {
    using executor_type = boost::asio::any_io_executor;

    initiation(std::shared_ptr<State> shared, executor_type io) : state(std::move(shared)), executor(std::move(io)) {}

    [[nodiscard]] executor_type get_executor() const noexcept { return executor; }

    template <class Handler, class... Arguments>
    void operator()(Handler&& done, Arguments&&... arguments) const {
        Start(state, std::forward<Arguments>(arguments)..., std::forward<Handler>(done));
    }

    std::shared_ptr<State> state;
    executor_type executor;
};

} // namespace cofferdam::detail
