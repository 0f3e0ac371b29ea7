#pragma once

#include "base/clock.hpp"
#include "connection/change_budget.hpp"
#include "engine/spec.hpp"

#include <algorithm>
#include <map>

namespace cofferdam::detail {

/// Decides when a read-only workspace under clean isolation gets a container that keeps its copy. That is once the
/// copies for single runs have cost about half as much as starting one.
class copy_costs {
public:
    void record(const host_folder& folder, tree_size copied) {
        // A small copy costs too little to be worth a container's memory.
        const auto cost = copied.entries + (copied.bytes / bytes_like_one_entry);
        if (cost < least_cost) {
            return;
        }
        if (folders_.size() >= max_folders && !folders_.contains(folder)) {
            folders_.erase(std::ranges::min_element(folders_, {}, [](const auto& entry) { return entry.second.last; }));
        }
        auto& [total, last] = folders_[folder];
        total = (clock::now() - last < max_pause ? total : 0) + cost;
        last = clock::now();
    }

    /// Returns whether to start such a container now, and then counts from nothing again.
    bool claim_container(const host_folder& folder) {
        const auto found = folders_.find(folder);
        const bool is_due = found != folders_.end() && found->second.copies_paid();
        if (is_due) {
            folders_.erase(found);
        }
        return is_due;
    }

private:
    static constexpr std::uint64_t bytes_like_one_entry = 32UL << 10U;
    static constexpr std::uint64_t least_cost = 100;
    static constexpr std::uint64_t cost_for_container = 3000;
    static constexpr std::size_t max_folders = 256;
    static constexpr std::chrono::minutes max_pause{1};

    struct history {
        std::uint64_t total = 0;
        clock::time_point last;

        [[nodiscard]] bool copies_paid() const {
            return total >= cost_for_container && clock::now() - last < max_pause;
        }
    };

    std::map<host_folder, history> folders_;
};

} // namespace cofferdam::detail
