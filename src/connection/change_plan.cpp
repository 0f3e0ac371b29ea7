#include "connection/change_plan.hpp"

#include "filetree/tree_packer.hpp"
#include "filetree/tree_unpacker.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace cofferdam {
namespace {

using filetree::scan_limit;
using filetree::stamp_map;

std::string_view containing_folder(std::string_view path) {
    const auto slash = path.rfind('/');
    return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string over_entry_limit(const copy_limits& limits) {
    return "over the limit of " + std::to_string(limits.entries) + " entries";
}

/// Shares a number of entries among new paths: within each folder, the smallest subtree and then the oldest goes first.
/// A folder's own new files count as one subtree, so that a flood of them does not crowd out a small subfolder.
class entry_budget {
public:
    entry_budget(const path_set& new_paths, const stamp_map& stamps) {
        for (const auto& path : new_paths) {
            nodes_[path].is_new = true;
            nodes_[path].changed_ns = stamps.at(path).changed_ns;
            // The depth is bounded because the paths are the guest's claim.
            std::string_view below = path;
            for (std::size_t depth = 0; !below.empty() && depth <= filetree::max_depth;
                 ++depth, below = containing_folder(below)) {
                if (nodes_[below].new_entries++ == 0) {
                    nodes_[containing_folder(below)].children.push_back(below);
                }
            }
        }
    }

    /// Adds the new paths below `folder` to the plan while `room` lasts, and names the top of each subtree that is
    /// left.
    void spend(std::string_view folder, std::uint64_t& room, change_plan& plan, const std::string& reason) {
        auto& children = nodes_[folder].children;
        const auto is_leaf = [this](std::string_view child) { return nodes_.at(child).children.empty(); };
        const auto leaves = static_cast<std::uint64_t>(std::ranges::count_if(children, is_leaf));
        std::ranges::sort(children, {}, [&](std::string_view child) {
            const auto& node = nodes_.at(child);
            return std::pair{node.children.empty() ? leaves : node.new_entries, node.changed_ns};
        });
        for (const auto child : children) {
            if (room == 0) {
                plan.left_out.emplace(child, reason);
                continue;
            }
            if (nodes_.at(child).is_new) {
                plan.to_fetch.emplace(child);
                --room;
            }
            spend(child, room, plan, reason);
        }
    }

private:
    struct tree_node {
        bool is_new = false;
        std::uint64_t changed_ns = 0;
        std::uint64_t new_entries = 0; ///< At or below this path.
        std::vector<std::string_view> children;
    };

    std::map<std::string_view, tree_node> nodes_;
};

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

change_plan plan_changes(const stamp_map& before, const filetree::tree_scan& after, copy_limits limits) {
    change_plan plan;
    path_set new_paths;
    for (const auto& path : changed_paths(before, after.stamps)) {
        const auto old = before.find(path);
        const auto current = after.stamps.find(path);
        if (old == before.end()) {
            new_paths.insert(path);
        } else if (current == after.stamps.end() || (S_ISDIR(old->second.mode) && !S_ISDIR(current->second.mode))) {
            plan.to_delete.insert(path);
        } else {
            plan.to_fetch.insert(path);
        }
    }
    if (after.incomplete.empty() && (new_paths.empty() || after.stamps.size() <= limits.entries)) {
        plan.to_fetch.merge(new_paths);
    } else {
        // Deletions make no room here, since they are not applied.
        auto room = limits.entries - std::min<std::uint64_t>(limits.entries, before.size());
        entry_budget{new_paths, after.stamps}.spend("", room, plan, over_entry_limit(limits));
    }
    leave_out_largest_files(plan, after.stamps, limits.bytes);
    for (const auto& [folder, limit] : after.incomplete) {
        plan.left_out.emplace((folder.empty() ? "." : folder) + "/...",
                              limit == scan_limit::depth
                                  ? "over " + std::to_string(filetree::max_depth) + " folders deep"
                                  : over_entry_limit(limits));
    }
    if (!plan.left_out.empty()) {
        plan.held_back_deletions = !std::exchange(plan.to_delete, {}).empty();
    }
    return plan;
}

} // namespace cofferdam
