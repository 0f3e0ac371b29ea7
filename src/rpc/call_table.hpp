#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>

namespace cofferdam::rpc {

/// The calls that a client has made and that have not ended.
class call_table {
    struct call {
        std::string id;
        std::size_t bytes;
        std::function<void()> cancel;
    };

public:
    using handle = std::list<call>::iterator;

    /// Adds a call whose request has `bytes`. With an `id`, as JSON, it can be cancelled by that. Throws `call_error`
    /// if another call has the id.
    handle add(std::string id, std::size_t bytes, std::function<void()> cancel);
    void remove(handle ended);

    /// Cancels the call with this id, if there is one. It is still to be answered.
    void cancel(const std::string& id) const;
    /// Cancels it, and frees its id. It is then not to be answered.
    void abandon(const std::string& id);
    [[nodiscard]] static bool is_abandoned(handle call) { return call->id.empty(); }
    void cancel_all() const;

    [[nodiscard]] std::size_t size() const { return calls_.size(); }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

    /// Called when a call has ended, which may be without a message, or has left a queue.
    std::function<void()> on_change = [] {};

private:
    std::list<call> calls_;
    std::map<std::string, handle> by_id_;
    std::size_t bytes_ = 0;
};

} // namespace cofferdam::rpc
