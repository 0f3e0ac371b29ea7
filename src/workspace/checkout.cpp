#include "workspace/checkout.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "engine/spec.hpp"
#include "posix/files.hpp"

#include <algorithm>
#include <cstdio>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

bool is_folder_entry(const store::entry& entry) {
    return entry.type == store::kind::folder;
}

} // namespace

void chown_to_command_user(const descriptor& folder, const char* name, std::string_view path) {
    if (::geteuid() == 0 && ::fchownat(folder.get(), name, default_user, default_user, AT_SYMLINK_NOFOLLOW) != 0) {
        throw_errno("change the owner of", path);
    }
}

std::vector<std::string> checkout::apply(const store::tree& target) {
    if (::unlinkat(options_.staging_folder->get(), options_.staged_name.c_str(), 0) != 0) {
        ::unlinkat(options_.staging_folder->get(), options_.staged_name.c_str(), AT_REMOVEDIR);
    }
    remove_obsolete_entries(target);
    std::vector<std::string> conflicts;
    for (const auto& [path, entry] : target) {
        if (!update_entry(path, entry)) {
            conflicts.push_back(path);
        }
        // The record gets no stamp here, so that the next sync reads any file that this checkout has not written.
        if (const auto old = index_.records().find(path); old == index_.records().end() || old->second.entry != entry) {
            index_.put(path, {entry, {}});
        }
    }
    record_stamps();
    return conflicts;
}

void checkout::recover(const record_map& target) {
    std::vector<std::string> removed;
    for (const auto& [path, old] : index_.records()) {
        if (const auto target_record = target.find(path);
            (target_record == target.end() || target_record->second.entry != old.entry) && !tree_.status(path)) {
            removed.push_back(path);
        }
    }
    for (const auto& path : removed) {
        index_.erase(path);
    }
    for (const auto& [path, target_record] : target) {
        if (const auto old = index_.records().find(path);
            old != index_.records().end() && old->second.entry == target_record.entry) {
            continue;
        }
        if (const auto status = tree_.status(path); status && matches_record(path, *status, target_record)) {
            index_.put(path, target_record);
        }
    }
}

bool checkout::matches_record(const std::string& path, const struct stat& status, const record& expected) {
    if (kind_of(status) != expected.entry.type) {
        return false;
    }
    return is_folder_entry(expected.entry) || change_stamp::without_mode(status) == expected.stamp ||
           (change_stamp::without_mode(status).size == expected.entry.size &&
            read_record(tree_, path, status, 0).entry == expected.entry);
}

void checkout::remove_obsolete_entries(const store::tree& target) {
    std::vector<std::string> paths;
    for (const auto& [path, old] : index_.records()) {
        const auto target_entry = target.find(path);
        if (target_entry == target.end() || is_folder_entry(target_entry->second) != is_folder_entry(old.entry)) {
            paths.push_back(path);
        }
    }
    // In descending order, a folder's entries come before the folder.
    std::ranges::sort(paths, std::greater{});
    for (const auto& path : paths) {
        const auto& old = index_.records().at(path);
        if (const auto status = tree_.status(path); status && matches_record(path, *status, old)) {
            if (is_folder_entry(old.entry)) {
                tree_.close_subfolders();
            }
            const auto& parent = *tree_.parent(path);
            const auto try_remove = [&] {
                return ::unlinkat(parent.get(), leaf_of(path), is_folder_entry(old.entry) ? AT_REMOVEDIR : 0) == 0 ||
                       errno == ENOTEMPTY;
            };
            if (!try_remove() && !(tree_.make_writable_if_denied(parent) && try_remove())) {
                throw_errno("remove", path);
            }
        }
        index_.erase(path);
    }
}

bool checkout::update_entry(const std::string& path, const store::entry& entry) {
    const auto found = index_.records().find(path);
    const auto* old = found != index_.records().end() ? &found->second : nullptr;
    const bool same_in_store = old != nullptr && old->entry == entry;
    const auto status = tree_.status(path);
    if (same_in_store && (status || options_.keep_deletions)) {
        return !options_.distrust_disk || (status && matches_record(path, *status, *old));
    }
    if (status && (old == nullptr || !matches_record(path, *status, *old))) {
        return matches_record(path, *status, {entry, {}});
    }
    if (!make_parents(path)) {
        return same_in_store && !options_.distrust_disk;
    }
    write_entry(path, entry);
    return true;
}

bool checkout::make_parents(const std::string& path) {
    if (tree_.parent(path) != nullptr) {
        return true;
    }
    const std::string parent_path{parent_of(path)};
    if (tree_.status(parent_path) || !make_parents(parent_path)) {
        return false;
    }
    write_entry(parent_path, {store::kind::folder, 0, {}});
    return true;
}

void checkout::stage_entry(const std::string& path, const store::entry& entry) {
    const int staging = options_.staging_folder->get();
    const char* name = options_.staged_name.c_str();
    if (!entry.is_file()) {
        if ((is_folder_entry(entry) ? ::mkdirat(staging, name, 0777)
                                    : ::symlinkat(entry.content.c_str(), staging, name)) != 0) {
            throw_errno("make", path);
        }
        return;
    }
    const mode_t mode = entry.type == store::kind::executable ? 0777 : 0666;
    const descriptor file{::openat(staging, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
    if (!file) {
        throw_errno("make", path);
    }
    sha256 digest;
    store_.read_content(entry.content, [&](std::string_view part) {
        digest.add(part);
        write_whole(file, part, path);
    });
    if (digest.finish() != entry.content) {
        throw std::runtime_error{"the store's content for " + quote(path) + " is damaged or missing"};
    }
}

void checkout::write_entry(const std::string& path, const store::entry& entry) {
    stage_entry(path, entry);
    if (options_.for_commands) {
        chown_to_command_user(*options_.staging_folder, options_.staged_name.c_str(), path);
    }
    const auto* parent = tree_.parent(path);
    const auto try_rename = [&] {
        const int staging = options_.staging_folder->get();
        return ::renameat(staging, options_.staged_name.c_str(), parent->get(), leaf_of(path)) == 0;
    };
    if (parent == nullptr || (!try_rename() && !(tree_.make_writable_if_denied(*parent) && try_rename()))) {
        throw_errno("write", path);
    }
    paths_to_stamp_.insert(path);
}

void checkout::record_stamps() {
    // Every folder is stamped too, since their stamps tell the next checkout that nothing is missing.
    for (const auto& [path, indexed] : index_.records()) {
        if (is_folder_entry(indexed.entry)) {
            paths_to_stamp_.insert(path);
        }
    }
    std::vector<std::pair<const std::string*, change_stamp>> stamps;
    std::uint64_t newest_ns = 0;
    for (const auto& path : paths_to_stamp_) {
        const auto status = tree_.status(path);
        stamps.emplace_back(&path, status ? change_stamp::without_mode(*status) : change_stamp{});
        newest_ns = std::max(newest_ns, stamps.back().second.changed_ns);
    }
    const auto now_ns = file_system_time_after(*options_.staging_folder, newest_ns);
    for (const auto& [path, stamp] : stamps) {
        const auto indexed = index_.records().find(*path);
        if (indexed != index_.records().end() && stamp != indexed->second.stamp) {
            index_.put(*path, {indexed->second.entry, stamp.changed_ns < now_ns ? stamp : change_stamp{}});
        }
    }
    index_.header.root_stamp = stamp_of(tree_.root());
}

} // namespace cofferdam::workspace
