#pragma once

#include <cofferdam/result.hpp>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/system/system_error.hpp>

#include <memory>
#include <string>

namespace cofferdam {

/// The exception of an operation that was awaited with `throw_with_cause`. `what()` has the cause, and `code()` the
/// error code.
class operation_error : public boost::system::system_error {
public:
    /// `outcome` is null unless the operation completes with a `result`.
    operation_error(error_code code, const std::string& cause, std::shared_ptr<const result> outcome = nullptr)
        : system_error(code, cause), cause_(std::make_shared<const std::string>(cause)), outcome_(std::move(outcome)) {}

    /// Returns the cause alone, as in `result::error`. It is empty if the caller cancelled a run.
    [[nodiscard]] const std::string& cause() const noexcept { return *cause_; }

    /// Returns the result of a run, with its output so far, or null for another operation.
    [[nodiscard]] const result* outcome() const noexcept { return outcome_.get(); }

private:
    // These are shared, so that copying the exception cannot throw.
    std::shared_ptr<const std::string> cause_;
    std::shared_ptr<const result> outcome_;
};

// The implementation of `throw_with_cause`. Not part of the public API.
namespace detail {

template <class Value>
operation_error make_operation_error(error_code code, const Value& value) {
    if constexpr (std::is_same_v<Value, result>) {
        return {code, value.error, std::make_shared<const result>(value)};
    } else if constexpr (requires { value.error(); }) {
        return {code, value.error()};
    } else if constexpr (requires { value.error; }) {
        return {code, value.error};
    } else {
        return {code, code.message()};
    }
}

} // namespace detail

/// The type of `throw_with_cause`.
struct throw_with_cause_t {};

/// A completion token for `asio::awaitable` coroutines, with which a failed operation throws `operation_error`. With
/// Asio's own tokens, the exception has the error code and not its cause.
///
/// Pass it to any operation, as in `co_await runner.async_run(req, cofferdam::throw_with_cause)`.
inline constexpr throw_with_cause_t throw_with_cause;

} // namespace cofferdam

/// Makes `throw_with_cause` a completion token.
template <class Value>
class boost::asio::async_result<cofferdam::throw_with_cause_t, void(cofferdam::error_code, Value)> {
public:
    using return_type = awaitable<Value>;

    template <class Initiation, class... Arguments>
    static return_type initiate(Initiation initiation, cofferdam::throw_with_cause_t /*token*/,
                                Arguments... arguments) {
        auto token = as_tuple(use_awaitable);
        auto pending = async_initiate<decltype(token), void(cofferdam::error_code, Value)>(std::move(initiation), token,
                                                                                           std::move(arguments)...);
        auto [error, value] = co_await std::move(pending);
        if constexpr (requires { value.async_wait(token); } && !requires { value.error(); }) {
            // The handle of a command that did not start has the cause in its result.
            if (error && error != asio::error::operation_aborted) {
                auto ended = value.async_wait(token);
                const auto [ignored, outcome] = co_await std::move(ended);
                throw cofferdam::detail::make_operation_error(error, outcome);
            }
        }
        if (error) {
            throw cofferdam::detail::make_operation_error(error, value);
        }
        co_return std::move(value);
    }
};

/// Makes `throw_with_cause` a completion token for the operations that have no value.
template <>
class boost::asio::async_result<cofferdam::throw_with_cause_t, void(cofferdam::error_code)> {
public:
    using return_type = awaitable<void>;

    template <class Initiation, class... Arguments>
    static return_type initiate(Initiation initiation, cofferdam::throw_with_cause_t /*token*/,
                                Arguments... arguments) {
        auto token = as_tuple(use_awaitable);
        auto pending = async_initiate<decltype(token), void(cofferdam::error_code)>(std::move(initiation), token,
                                                                                    std::move(arguments)...);
        const auto [error] = co_await std::move(pending);
        if (error) {
            throw cofferdam::operation_error{error, error.message()};
        }
    }
};
