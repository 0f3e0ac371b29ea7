#include "pool/container_group.hpp"

#include <algorithm>

namespace cofferdam {

demand container_group::demand() const {
    return {.reusable = key->reusable,
            .waiting = waiting.size(),
            .starting = starting,
            .idle = idle.size(),
            .leased = leased,
            .resetting = resetting,
            .spares = start_failure ? 0 : std::max(prewarmed_spares, learned_spares)};
}

bool container_group::newest_is_forking() const {
    return key->spec.python && !idle.empty() && clock::now() - idle.back().since < std::chrono::milliseconds{1};
}

container_group::idle_container container_group::take_idle() {
    const auto chosen = idle.end() - (idle.size() > 1 && newest_is_forking() ? 2 : 1);
    auto taken = std::move(*chosen);
    idle.erase(chosen);
    return taken;
}

container_claim* container_group::first_unsupplied() const {
    const auto supply = demand().supply();
    return waiting.size() <= supply ? nullptr : std::next(waiting.begin(), static_cast<long>(supply))->second;
}

void group_index::clear(listings& listed) {
    for (const auto& [groups, entry] : listed.entries) {
        groups->erase(entry);
    }
    listed.entries.clear();
    unsupplied_runs_ -= std::exchange(listed.unsupplied_runs, 0);
}

void group_index::erase(const container_group& group) {
    clear(listings_[group.id]);
    listings_.erase(group.id);
}

void group_index::update(container_group& group) {
    auto& listed = listings_[group.id];
    clear(listed);
    const auto list = [&](ordering& groups, std::uint64_t priority) {
        listed.entries.emplace_back(&groups, groups.emplace(std::pair{priority, group.id}, &group).first);
    };
    if (!group.idle.empty()) {
        list(idle_, static_cast<std::uint64_t>(group.idle.front().since.time_since_epoch().count()));
    }
    if (!group.idle.empty() && !group.waiting.empty()) {
        list(ready_, group.waiting.begin()->first);
    }
    if (const auto* claim = group.first_unsupplied()) {
        list(unsupplied_, claim->rank);
    }
    const auto demand = group.demand();
    if (demand.missing_in_all() > 0) {
        list(short_of_spares_, 0);
    }
    listed.unsupplied_runs = demand.missing_for_runs();
    unsupplied_runs_ += listed.unsupplied_runs;
}

} // namespace cofferdam
