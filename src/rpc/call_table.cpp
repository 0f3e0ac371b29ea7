#include "rpc/call_table.hpp"

#include "rpc/json_rpc.hpp"

namespace cofferdam::rpc {

call_table::handle call_table::add(std::string id, std::size_t bytes, std::function<void()> cancel) {
    if (by_id_.contains(id)) {
        throw call_error{codes::invalid_request, "a call with this id is in progress"};
    }
    // The entry is made apart, so that the table stays as it is if memory runs out.
    std::list<call> added{{std::move(id), bytes, std::move(cancel)}};
    const auto entry = added.begin();
    if (!entry->id.empty()) {
        by_id_.emplace(entry->id, entry);
    }
    calls_.splice(calls_.end(), added);
    bytes_ += bytes;
    return entry;
}

void call_table::remove(handle ended) {
    bytes_ -= ended->bytes;
    by_id_.erase(ended->id);
    calls_.erase(ended);
    on_change();
}

// A call may end while it is cancelled, so these three use copies.

void call_table::cancel(const std::string& id) const {
    if (const auto found = by_id_.find(id); found != by_id_.end()) {
        std::function{found->second->cancel}();
    }
}

void call_table::abandon(const std::string& id) {
    if (const auto found = by_id_.extract(id)) {
        found.mapped()->id.clear();
        std::function{found.mapped()->cancel}();
    }
}

void call_table::cancel_all() const {
    for (const auto& pending : std::list{calls_}) {
        pending.cancel();
    }
}

} // namespace cofferdam::rpc
