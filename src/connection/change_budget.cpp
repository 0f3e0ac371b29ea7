#include "connection/change_budget.hpp"

#include "filetree/tree_walker.hpp"
#include "posix/paths.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

namespace cofferdam {
namespace {

/// How many of a new folder's entries may be left out before the whole folder is.
constexpr std::size_t few_entries = 8;

class addition_budget {
public:
    addition_budget(const std::map<std::string, addition>& additions, tree_size room) : all_room_(room), room_(room) {
        for (const auto& [path, added] : additions) {
            // The depth is bounded because the paths are the guest's claim.
            std::string_view below = path;
            for (std::size_t depth = 0; !below.empty() && depth <= 4 * filetree::max_depth;
                 ++depth, below = parent_of(below)) {
                auto& node = nodes_[below];
                if (!std::exchange(node.listed, true)) {
                    nodes_[parent_of(below)].children.push_back(below);
                }
                node.total += added.growth;
            }
            nodes_[path].own = &added;
        }
    }

    chosen_additions choose() && {
        spend("");
        return std::move(chosen_);
    }

private:
    struct tree_node {
        const addition* own = nullptr; ///< Null for a folder that only leads to additions.
        tree_size total;               ///< At or below this path.
        bool listed = false;
        std::vector<std::string_view> children;
    };

    [[nodiscard]] double share_of(tree_size size) const {
        const auto share = [](std::uint64_t part, std::uint64_t whole) {
            return static_cast<double>(part) / (static_cast<double>(whole) + 1);
        };
        return std::max(share(size.entries, all_room_.entries), share(size.bytes, all_room_.bytes));
    }

    /// A folder's own files count as one subtree, so that a flood of them does not crowd out a small subfolder.
    void sort_children(tree_node& folder) {
        const auto is_leaf = [this](std::string_view child) { return nodes_.at(child).children.empty(); };
        const auto leaves = static_cast<std::uint64_t>(std::ranges::count_if(folder.children, is_leaf));
        std::ranges::sort(folder.children, {}, [&](std::string_view child) {
            const auto& node = nodes_.at(child);
            return std::pair{share_of({node.children.empty() ? leaves : node.total.entries, node.total.bytes}),
                             node.own != nullptr ? node.own->changed_ns : 0};
        });
    }

    /// Whether a path is to be taken, with as much of what is below it as fits.
    bool is_worth_taking(tree_node& node) {
        if (node.own == nullptr || node.total.fits(room_)) {
            return true;
        }
        sort_children(node);
        auto most = node.own->growth;
        for (const auto child : node.children | std::views::reverse | std::views::drop(few_entries)) {
            most += nodes_.at(child).total;
        }
        return (node.own->growth.entries == 0 ? node.own->growth : most).fits(room_);
    }

    void spend(std::string_view folder) {
        sort_children(nodes_[folder]);
        for (const auto child : nodes_[folder].children) {
            auto& node = nodes_.at(child);
            if (!is_worth_taking(node)) {
                chosen_.left_out.emplace(child, node.total);
                continue;
            }
            if (node.own != nullptr) {
                chosen_.taken.emplace(child);
                room_ -= node.own->growth;
            }
            spend(child);
        }
    }

    tree_size all_room_;
    tree_size room_;
    std::map<std::string_view, tree_node> nodes_;
    chosen_additions chosen_;
};

} // namespace

tree_size& tree_size::operator+=(tree_size other) {
    entries += std::min(other.entries, UINT64_MAX - entries);
    bytes += std::min(other.bytes, UINT64_MAX - bytes);
    return *this;
}

tree_size& tree_size::operator-=(tree_size other) {
    entries -= std::min(other.entries, entries);
    bytes -= std::min(other.bytes, bytes);
    return *this;
}

chosen_additions choose_additions(const std::map<std::string, addition>& additions, tree_size room) {
    return addition_budget{additions, room}.choose();
}

} // namespace cofferdam
