#include "workspace/workspaces_impl.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"

#include <algorithm>

namespace cofferdam::detail {
namespace {

constexpr std::size_t max_cached_folders = 256;
/// A record takes about 250 bytes of memory.
constexpr std::size_t max_cached_records = 250'000;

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

/// A pattern may be typed as a folder is, with "./" before it or a slash after it.
workspace_options with_plain_patterns(workspace_options options) {
    for (auto& pattern : options.ignored) {
        pattern.erase(pattern.find_last_not_of('/') + 1);
        pattern.erase(0, pattern.starts_with("./") ? 1 : 0);
    }
    return options;
}

} // namespace

workspaces_impl::workspaces_impl(executor io_executor, std::shared_ptr<store> file_store,
                                 const std::filesystem::path& folders, workspace_options options)
    : io(std::move(io_executor)), backing_store(std::move(file_store)), limits(with_plain_patterns(std::move(options))),
      root(prepare_root(folders, backing_store != nullptr, limits)), store_id_(backing_store->id()) {
    guarded_.emplace_back("the folder of the stored workspaces", folders);
    for (const auto& path : backing_store->local_files()) {
        guarded_.emplace_back("the store", path);
    }
}

workspace_owners& workspaces_impl::join_owners(const std::string& tenant) {
    const std::lock_guard lock{owners_mutex_};
    auto& [count, owners] = owners_[tenant];
    ++count;
    return owners;
}

void workspaces_impl::leave_owners(const std::string& tenant) {
    decltype(owners_)::node_type last; // This is destroyed after the mutex is released.
    const std::lock_guard lock{owners_mutex_};
    if (const auto entry = owners_.find(tenant); --entry->second.first == 0) {
        last = owners_.extract(entry);
    }
}

std::string workspaces_impl::tenant_path(const std::string& tenant) const {
    sha256 digest;
    digest.add_field(store_id_);
    digest.add_field(tenant);
    return root + '/' + to_hex(digest.finish().substr(0, 20));
}

std::unique_ptr<workspace::tenant_folder> workspaces_impl::take_folder(const std::string& tenant) {
    const std::lock_guard lock{cache_mutex_};
    const auto cached = std::ranges::find_if(cache_, [&](const auto& entry) { return entry.first == tenant; });
    if (cached == cache_.end()) {
        return std::make_unique<workspace::tenant_folder>(*backing_store, tenant, tenant_path(tenant), limits);
    }
    auto folder = std::move(cached->second);
    cache_.erase(cached);
    return folder;
}

void workspaces_impl::cache_folder(const std::string& tenant, std::unique_ptr<workspace::tenant_folder> folder) {
    decltype(cache_) evicted; // These are destroyed after the mutex is released.
    const std::lock_guard lock{cache_mutex_};
    cache_.emplace_front(tenant, std::move(folder));
    std::size_t folders = 0;
    std::size_t records = 0;
    const auto first_evicted = std::ranges::find_if(cache_, [&](const auto& entry) {
        records += entry.second->record_count();
        ++folders;
        return folders > max_cached_folders || (folders > 1 && records > max_cached_records);
    });
    evicted.splice(evicted.end(), cache_, first_evicted, cache_.end());
}

} // namespace cofferdam::detail
