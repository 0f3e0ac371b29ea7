#pragma once

// How every public operation gets from the caller's thread to the strand, and back to its handler.

#include "base/async.hpp"
#include "base/failure.hpp"

#include <cofferdam/detail/initiation.hpp>

#include <boost/asio/append.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/post.hpp>

namespace cofferdam {

/// The cancellation state of one operation, and the event that it waits on. But for its constructor, on the strand.
class operation {
public:
    explicit operation(executor strand) : strand_(std::move(strand)), wake_(std::make_shared<event>(strand_)) {}

    [[nodiscard]] const executor& strand() const { return strand_; }
    [[nodiscard]] const shared_event& wake() const { return wake_; }

    /// The one path for every way to cancel.
    void cancel(asio::cancellation_type level) {
        requested_ |= level;
        wake_->notify();
    }
    [[nodiscard]] asio::cancellation_type requested() const { return requested_; }
    [[nodiscard]] bool cancelled() const { return requested_ != asio::cancellation_type::none; }
    /// At a level that allows side effects.
    [[nodiscard]] bool interrupted() const { return (requested_ & interruption) != asio::cancellation_type::none; }

    void throw_if_cancelled() const {
        if (cancelled()) {
            throw failure{asio::error::operation_aborted, "cancelled"};
        }
    }

    /// Waits for a notice, or throws if the operation has been cancelled.
    awaitable<void> pause(clock::time_point deadline = clock::time_point::max()) {
        throw_if_cancelled();
        return wake_->wait(deadline);
    }

private:
    static constexpr auto interruption = asio::cancellation_type::terminal | asio::cancellation_type::partial;

    executor strand_;
    shared_event wake_;
    asio::cancellation_type requested_ = asio::cancellation_type::none;
};

using shared_operation = std::shared_ptr<operation>;

/// A handler that is waiting for its operation.
template <class... Values>
class reply {
public:
    /// Routes the handler's cancellation to `op`. `io` is where a handler with no executor of its own runs.
    reply(executor io, const shared_operation& op, detail::handler<Values...> done)
        : io_(std::move(io)),
          work_(asio::prefer(asio::get_associated_executor(done, io_), asio::execution::outstanding_work_t::tracked)),
          done_(std::move(done)) {
        if (auto slot = asio::get_associated_cancellation_slot(done_); slot.is_connected()) {
            // Weak, and with no executor of its own: the caller's signal may outlive the execution context.
            slot.assign([weak = std::weak_ptr{op}](asio::cancellation_type level) {
                if (auto alive = weak.lock()) {
                    const auto strand = alive->strand();
                    asio::post(strand, [alive = std::move(alive), level] { alive->cancel(level); });
                }
            });
        }
    }

    void operator()(error_code error, Values... values) {
        asio::post(io_, asio::append(std::move(done_), error, std::move(values)...));
    }

private:
    executor io_;
    asio::any_completion_executor work_; ///< Keeps the handler's context running.
    detail::handler<Values...> done_;
};

/// Starts `task(op, reply, arguments...)` on the strand, as an operation of its own.
template <class... Values, class Task, class... Arguments>
void launch(const executor& io, const executor& strand, detail::handler<Values...> done, Task task,
            Arguments... arguments) {
    const auto op = std::make_shared<operation>(strand);
    spawn(strand, task(op, reply<Values...>{io, op, std::move(done)}, std::move(arguments)...));
}

} // namespace cofferdam
