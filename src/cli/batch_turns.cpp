#include "cli/batch_turns.hpp"

namespace cofferdam::cli {
namespace {

std::uint64_t memory_needed_by(const rpc::batch_line& line) {
    return line.sandbox.empty() ? line.settings.memory.value_or(0) : 0;
}

} // namespace

void batch_turns::add(rpc::batch_line line, std::vector<resource> resources) {
    const auto missing = resources.size();
    const auto added = std::make_shared<turn>(turn{std::move(line), std::move(resources), missing});
    memory_limits_.insert(memory_needed_by(added->line));
    if (missing == 0) {
        ready_.push_back(added);
    }
    for (const auto& [name, shared] : added->resources) {
        auto& contended = queues_[name];
        contended.waiting.emplace_back(added, shared);
        grant(contended);
    }
}

void batch_turns::grant(queue& contended) {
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

std::shared_ptr<batch_turns::turn> batch_turns::take_ready() {
    if (ready_.empty()) {
        return nullptr;
    }
    auto first = std::move(ready_.front());
    ready_.pop_front();
    memory_limits_.erase(memory_limits_.find(memory_needed_by(first->line)));
    return first;
}

void batch_turns::finish(const turn& ended) {
    for (const auto& used : ended.resources) {
        auto& contended = queues_.at(used.name);
        --contended.users;
        grant(contended);
        if (contended.users == 0) {
            queues_.erase(used.name);
        }
    }
}

} // namespace cofferdam::cli
