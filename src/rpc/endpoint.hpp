#pragma once

#include "rpc/call_table.hpp"
#include "rpc/line_splitter.hpp"
#include "rpc/message.hpp"

namespace cofferdam::rpc {

/// A server of lines, as a transport sees it. It does no I/O.
///
/// Lifetimes: it must outlive its calls.
/// Thread safety: except for `parse`, use it from the one thread that runs its executor.
class endpoint {
public:
    endpoint() = default;
    endpoint(const endpoint&) = delete;
    endpoint& operator=(const endpoint&) = delete;
    virtual ~endpoint() = default;

    /// Parses a line, and returns the function that acts on it. A long line takes a while, so any thread may call this.
    virtual std::function<void()> parse(input_line line, std::size_t max_depth) = 0;

    /// Returns whether it takes another line now. `backed_up` says that the client is leaving many messages unread.
    [[nodiscard]] virtual bool takes_input(bool backed_up) const { return !backed_up; }
    /// Says that the client has read messages that were backed up.
    virtual void on_drained() {}
    /// Says that no more lines will come, so that no call waits for one.
    virtual void on_input_end() {}
    /// Says that the session is ending, and that calls which are still in progress will soon be cancelled.
    virtual void on_stop() {}
    /// Cancels all calls. They are still answered.
    virtual void cancel_all() { calls.cancel_all(); }

    call_table calls;
};

} // namespace cofferdam::rpc
