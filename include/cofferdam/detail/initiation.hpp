#pragma once

#include <cofferdam/error.hpp>

#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/deferred.hpp>

#include <memory>
#include <type_traits>
#include <utility>

// Implementation details shared by the asynchronous operations. Not part of the public API.
namespace cofferdam::detail {

/// Gives library code access to the private state of the public classes.
struct impl_access;

/// The type-erased completion handler that the compiled functions take.
template <class... Values>
using handler = boost::asio::any_completion_handler<void(error_code, Values...)>;

/// A completion token that stands where an overload has an optional `Argument`.
template <class Token, class Argument, class Signature>
concept token_in_place_of =
    !std::is_convertible_v<Token, Argument> && boost::asio::completion_token_for<Token, Signature>;

/// The initiation object for `async_initiate`, which forwards an operation to the compiled function `Start`. It exposes
/// an executor because `asio::cancel_after` needs one.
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
