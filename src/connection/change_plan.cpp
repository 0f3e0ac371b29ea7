#include "connection/change_plan.hpp"

#include "base/text.hpp"
#include "posix/paths.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace cofferdam {
namespace {

using filetree::scan_limit;
using filetree::stamp_map;

std::string over_entry_limit(const copy_limits& limits) {
    return "over the limit of " + std::to_string(limits.entries) + " entries";
}

tree_size size_of(const filetree::change_stamp& stamp, std::uint64_t block_size) {
    const auto padding = S_ISREG(stamp.mode) ? (block_size - (stamp.size % block_size)) % block_size : 0;
    return tree_size{1, stamp.size} += {0, padding};
}

/// Keeps those of `plan.to_fetch` with which the whole workspace stays within its limits.
void leave_out_excess(change_plan& plan, const stamp_map& before, const stamp_map& after, const copy_limits& limits) {
    // Deletions make no room here, since they are not applied.
    tree_size room{limits.entries, limits.total_bytes};
    room -= cofferdam::size_of(before, limits.block_size);
    std::map<std::string, addition> additions;
    for (const auto& path : plan.to_fetch) {
        const auto& stamp = after.at(path);
        auto growth = size_of(stamp, limits.block_size);
        if (const auto old = before.find(path); old != before.end()) {
            growth -= size_of(old->second, limits.block_size);
        }
        additions.emplace(path, addition{growth, stamp.changed_ns});
    }
    auto [taken, left_out] = choose_additions(additions, room);
    for (const auto& path : taken) {
        room -= additions.at(path).growth;
    }
    const auto linked = hard_links_among(plan.to_fetch, after);
    for (const auto& [path, growth] : left_out) {
        const auto next_link = linked.lower_bound(path + '/');
        const bool has_links = linked.contains(path) || (next_link != linked.end() && within(*next_link, path));
        plan.left_out.emplace(path, growth.entries > room.entries
                                        ? over_entry_limit(limits)
                                        : "over the limit of " + std::to_string(limits.total_bytes) + " bytes" +
                                              (has_links ? ", towards which each hard link counts again" : ""));
    }
    plan.to_fetch = std::move(taken);
}

void leave_out_largest_files(change_plan& plan, const stamp_map& stamps, std::uint64_t max_bytes) {
    std::vector<std::pair<std::uint64_t, const std::string*>> files;
    for (const auto& path : plan.to_fetch) {
        if (const auto found = stamps.find(path); found != stamps.end() && S_ISREG(found->second.mode)) {
            files.emplace_back(found->second.size, &found->first);
        }
    }
    std::ranges::sort(files, {}, [](const auto& file) { return std::tie(file.first, *file.second); });
    for (auto room = max_bytes; const auto& [size, path] : files) {
        if (size <= room) {
            room -= size;
        } else {
            plan.to_fetch.erase(*path);
            plan.left_out.emplace(*path, "over the limit of " + std::to_string(max_bytes) + " bytes of changes");
        }
    }
}

} // namespace

path_set changed_paths(const stamp_map& before, const stamp_map& after) {
    path_set paths;
    for (const auto& [path, current] : after) {
        if (const auto old = before.find(path); old == before.end() || old->second != current) {
            paths.insert(path);
        }
    }
    for (const auto& [path, old] : before) {
        if (!after.contains(path)) {
            paths.insert(path);
        }
    }
    return paths;
}

path_set hard_links_among(const path_set& paths, const filetree::stamp_map& stamps) {
    std::map<std::uint64_t, const std::string*> first_path_of_inode;
    path_set linked;
    for (const auto& path : paths) {
        if (const auto stamp = stamps.find(path); stamp != stamps.end() && S_ISREG(stamp->second.mode)) {
            if (const auto [first, is_new] = first_path_of_inode.emplace(stamp->second.inode, &path); !is_new) {
                linked.insert({*first->second, path});
            }
        }
    }
    return linked;
}

tree_size size_of(const stamp_map& stamps, std::uint64_t block_size) {
    tree_size total;
    for (const auto& [path, stamp] : stamps) {
        total += size_of(stamp, block_size);
    }
    return total;
}

std::string describe_left_out(const std::map<std::string, std::string>& reasons, bool held_back_deletions) {
    std::vector<std::string> named;
    named.reserve(reasons.size());
    for (const auto& [path, reason] : reasons) {
        named.push_back(path + " (" + reason + ')');
    }
    return one_line(join(named)) +
           (held_back_deletions ? "; no deletion was applied, in case files were moved there" : "");
}

change_plan plan_changes(const stamp_map& before, const filetree::tree_scan& after, copy_limits limits) {
    change_plan plan;
    for (const auto& path : changed_paths(before, after.stamps)) {
        const auto old = before.find(path);
        const auto current = after.stamps.find(path);
        const bool is_gone = old != before.end() && (current == after.stamps.end() ||
                                                     (S_ISDIR(old->second.mode) && !S_ISDIR(current->second.mode)));
        (is_gone ? plan.to_delete : plan.to_fetch).insert(path);
    }
    if (plan.to_fetch.empty() && plan.to_delete.empty() && after.incomplete.empty()) {
        return plan;
    }
    leave_out_largest_files(plan, after.stamps, limits.bytes);
    if (!plan.left_out.empty() || !after.incomplete.empty() ||
        !size_of(after.stamps, limits.block_size).fits({limits.entries, limits.total_bytes})) {
        leave_out_excess(plan, before, after.stamps, limits);
    }
    for (const auto& [folder, limit] : after.incomplete) {
        plan.left_out.emplace((folder.empty() ? "." : folder) + "/...",
                              limit == scan_limit::depth ? "over " + std::to_string(limits.depth) + " folders deep"
                                                         : over_entry_limit(limits));
    }
    if (!plan.left_out.empty()) {
        plan.held_back_deletions = !std::exchange(plan.to_delete, {}).empty();
    }
    return plan;
}

} // namespace cofferdam
