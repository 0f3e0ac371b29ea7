#pragma once

// How every public operation gets from the caller's thread to the strand, and back to its completion handler.

#include "base/async.hpp"
#include "base/failure.hpp"

#include <cofferdam/detail/initiation.hpp>

#include <boost/asio/append.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/post.hpp>

#include <tuple>

namespace cofferdam {

/// Who has cancelled an operation.
enum class cancel_source { caller, deadline, shutdown };

/// The cancellation state of one public operation.
///
/// Thread safety: call only on its strand. The constructor is safe anywhere.
class operation {
public:
    explicit operation(executor strand) : strand_(std::move(strand)) {}

    [[nodiscard]] const executor& strand() const { return strand_; }

    /// Notified of a cancellation. Code that changes what the operation waits for may notify it too.
    notifier& changes() { return changes_; }

    /// Every way to cancel ends here: a cancellation slot, a handle's `cancel`, a deadline and a shutdown.
    void cancel(asio::cancellation_type level, cancel_source source = cancel_source::caller) {
        source_ = interrupted() ? source_ : source;
        past_deadline_ = past_deadline_ || source == cancel_source::deadline;
        requested_ |= level;
        changes_.notify();
    }

    [[nodiscard]] asio::cancellation_type requested() const { return requested_; }
    [[nodiscard]] bool cancelled() const { return requested_ != asio::cancellation_type::none; }
    /// Whether it was cancelled at a level that allows side effects, and so may stop a command that has started.
    [[nodiscard]] bool interrupted() const { return (requested_ & interruption) != asio::cancellation_type::none; }

    /// Who interrupted the operation first.
    [[nodiscard]] cancel_source source() const { return source_; }
    [[nodiscard]] bool past_deadline() const { return past_deadline_; }

    void throw_if_cancelled() const;

    /// As the free `wait_until`, but throws `operation_aborted` if the operation is cancelled while `done` is false.
    awaitable<bool> wait_until(notifier& source, condition done, clock::time_point deadline = never);

private:
    static constexpr auto interruption = asio::cancellation_type::terminal | asio::cancellation_type::partial;

    executor strand_;
    notifier changes_;
    asio::cancellation_type requested_ = asio::cancellation_type::none;
    cancel_source source_ = cancel_source::caller;
    bool past_deadline_ = false;
};

using shared_operation = std::shared_ptr<operation>;

/// Routes the cancellations that arrive at `slot` to `op`, on its strand.
void connect_cancellation(asio::cancellation_slot slot, const shared_operation& op);

/// A completion handler that is waiting for its operation.
template <class... Values>
class reply {
public:
    /// Routes the handler's cancellation to `op`. A handler with no executor of its own runs on `io`.
    reply(executor io, const shared_operation& op, detail::handler<Values...> done)
        : io_(std::move(io)),
          work_(asio::prefer(asio::get_associated_executor(done, io_), asio::execution::outstanding_work_t::tracked)),
          done_(std::move(done)) {
        connect_cancellation(asio::get_associated_cancellation_slot(done_), op);
    }

    void operator()(error_code error, Values... values) {
        asio::post(io_, asio::append(std::move(done_), error, std::move(values)...));
    }

private:
    executor io_;
    asio::any_completion_executor work_; ///< Keeps the handler's context running.
    detail::handler<Values...> done_;
};

/// Where an operation runs, and the code that it completes with if it throws something that has none.
struct operation_context {
    executor io;
    executor strand;
    errc fallback = errc::start_failed;
};

/// The work of a public operation. It fills in the handler's values, and returns the handler's error code or throws.
template <class... Values>
using operation_body = std::function<awaitable<error_code>(operation&, Values&...)>;

/// Puts the cause of a failure into a handler's value, if that has a field for it.
template <class Value>
void record_cause(Value& value, const failure& cause) {
    if constexpr (requires { value.error = cause.what(); }) {
        value.error = cause.what();
    }
}

/// Runs `body`, and completes `done` exactly once, whatever `body` throws.
template <class... Values>
awaitable<void> complete_operation(shared_operation op, reply<Values...> done, errc fallback,
                                   operation_body<Values...> body) {
    std::tuple<Values...> values;
    error_code error;
    try {
        auto work = std::apply([&](Values&... value) { return body(*op, value...); }, values);
        error = co_await std::move(work);
    } catch (...) {
        const auto cause = failure::from(std::current_exception(), fallback);
        error = cause.code();
        std::apply([&](Values&... value) { (record_cause(value, cause), ...); }, values);
    }
    std::apply([&](Values&... value) { done(error, std::move(value)...); }, values);
}

/// Starts `body` on the strand of `op`, which gets the handler's cancellation.
template <class... Values>
void start_operation(const operation_context& context, const shared_operation& op, detail::handler<Values...> done,
                     std::type_identity_t<operation_body<Values...>> body) {
    // Only the posting of the handler is left to fail, and then nobody can be told.
    spawn(context.strand,
          complete_operation<Values...>(op, {context.io, op, std::move(done)}, context.fallback, std::move(body)),
          [](const failure&) {});
}

/// Starts `body(op, values..., arguments...)` as an operation of its own. The arguments are moved into the call.
template <class... Values, class Body, class... Arguments>
void start_operation(const operation_context& context, detail::handler<Values...> done, Body body,
                     Arguments... arguments) {
    start_operation<Values...>(context, std::make_shared<operation>(context.strand), std::move(done),
                               [body, ... arguments = std::move(arguments)](operation& op, Values&... values) mutable {
                                   return body(op, values..., std::move(arguments)...);
                               });
}

} // namespace cofferdam
