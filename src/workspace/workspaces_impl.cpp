#include "workspace/workspaces_impl.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"

#include <algorithm>

namespace cofferdam::detail {
namespace {

constexpr std::size_t most_mirrors = 256;
/// About 250 bytes each.
constexpr std::size_t most_records = 250'000;

std::string prepare_root(const std::filesystem::path& folders, bool has_store, const workspace_options& limits) {
    if (!has_store) {
        throw std::invalid_argument{"workspaces need a store"};
    }
    // A walk keeps one folder open for each level.
    if (limits.depth < 1 || limits.depth > 512) {
        throw std::invalid_argument{"the limit on a workspace's depth must be from 1 to 512"};
    }
    make_private_folder(folders);
    return std::filesystem::canonical(folders);
}

} // namespace

workspaces_impl::workspaces_impl(executor io_executor, std::shared_ptr<store> chosen,
                                 const std::filesystem::path& folders, const workspace_options& limits)
    : io(std::move(io_executor)), kept(std::move(chosen)), most(limits),
      root(prepare_root(folders, kept != nullptr, limits)), store_id_(kept->id()) {}

std::string workspaces_impl::home_of(const std::string& tenant) const {
    sha256 digest;
    digest.add_field(store_id_);
    digest.add_field(tenant);
    return root + '/' + to_hex(digest.finish().substr(0, 20));
}

std::list<workspaces_impl::waiter>::iterator workspaces_impl::join(const std::string& tenant, waiter one) {
    const std::lock_guard lock{mutex_};
    auto& line = lines_[tenant];
    return line.insert(line.end(), std::move(one));
}

bool workspaces_impl::is_first(const std::string& tenant, std::list<waiter>::iterator place) {
    const std::lock_guard lock{mutex_};
    return lines_.at(tenant).begin() == place;
}

void workspaces_impl::leave(const std::string& tenant, std::list<waiter>::iterator place) {
    const std::lock_guard lock{mutex_};
    auto& line = lines_.at(tenant);
    const bool was_first = line.begin() == place;
    line.erase(place);
    if (line.empty()) {
        lines_.erase(tenant);
    } else if (was_first) {
        line.front().wake();
    }
}

std::unique_ptr<workspace::mirror> workspaces_impl::borrow(const std::string& tenant) {
    const std::lock_guard lock{mutex_};
    const auto found = std::ranges::find_if(recent_, [&](const auto& entry) { return entry.first == tenant; });
    if (found == recent_.end()) {
        return std::make_unique<workspace::mirror>(*kept, tenant, home_of(tenant), most);
    }
    auto one = std::move(found->second);
    recent_.erase(found);
    return one;
}

void workspaces_impl::give_back(const std::string& tenant, std::unique_ptr<workspace::mirror> one) {
    decltype(recent_) evicted; // Freed after the lock is.
    const std::lock_guard lock{mutex_};
    recent_.emplace_front(tenant, std::move(one));
    std::size_t mirrors = 0;
    std::size_t records = 0;
    const auto first_too_many = std::ranges::find_if(recent_, [&](const auto& entry) {
        records += entry.second->size();
        ++mirrors;
        return mirrors > most_mirrors || (mirrors > 1 && records > most_records);
    });
    evicted.splice(evicted.end(), recent_, first_too_many, recent_.end());
}

} // namespace cofferdam::detail
