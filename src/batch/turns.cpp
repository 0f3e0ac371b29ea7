#include "batch/turns.hpp"

namespace cofferdam::batch {

void turns::add(const shared_line& added) {
    added->missing = added->resources.size();
    memory_limits_.insert(added->memory);
    if (added->missing == 0) {
        ready_.push_back(added);
    }
    for (const auto& [name, shared] : added->resources) {
        auto& contended = queues_[name];
        contended.waiting.emplace_back(added, shared);
        grant(contended);
    }
}

void turns::grant(queue& contended) {
    auto& waiting = contended.waiting;
    for (; !waiting.empty() && (contended.users == 0 || (contended.shared && waiting.front().second));
         waiting.pop_front()) {
        auto& [next, shared] = waiting.front();
        ++contended.users;
        contended.shared = shared;
        if (--next->missing == 0) {
            ready_.push_back(std::move(next));
        }
    }
}

shared_line turns::take_ready() {
    if (ready_.empty()) {
        return nullptr;
    }
    auto first = std::move(ready_.front());
    ready_.pop_front();
    memory_limits_.erase(memory_limits_.find(first->memory));
    return first;
}

void turns::finish(const pending_line& ended) {
    for (const auto& used : ended.resources) {
        auto& contended = queues_.at(used.name);
        --contended.users;
        grant(contended);
        if (contended.users == 0) {
            queues_.erase(used.name);
        }
    }
}

} // namespace cofferdam::batch
