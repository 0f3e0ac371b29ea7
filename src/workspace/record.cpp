#include "workspace/record.hpp"

#include "base/digest.hpp"
#include "filetree/folder.hpp"
#include "posix/files.hpp"

#include <algorithm>
#include <thread>

namespace cofferdam::workspace {
namespace {

void read_link_entry(path_resolver& tree, const std::string& path, store::entry& entry) {
    const auto* parent = tree.parent(path);
    entry.content = parent != nullptr ? link_target(parent->get(), leaf_of(path)) : "";
    if (entry.content.empty()) {
        throw_unreadable("read the link", path);
    }
    entry.size = entry.content.size();
}

/// Reads no further than the size in `seen`, which was counted against the workspace's limit.
void hash_file_entry(path_resolver& tree, const std::string& path, const change_stamp& seen, store::entry& entry) {
    const auto file = tree.open_file(path);
    if (stamp_of(file) != seen && !seen.is_of(file)) {
        throw entry_changed{path};
    }
    const auto next_part = parts_of(file, path, seen.size);
    sha256 digest;
    for (auto part = next_part(); !part.empty(); part = next_part()) {
        digest.add(part);
        entry.size += part.size();
    }
    entry.content = digest.finish();
}

} // namespace

std::optional<store::kind> kind_of(const struct stat& status) {
    switch (status.st_mode & S_IFMT) {
    case S_IFREG:
        return (status.st_mode & S_IXUSR) != 0 ? store::kind::executable : store::kind::file;
    case S_IFDIR:
        return store::kind::folder;
    case S_IFLNK:
        return store::kind::link;
    default:
        return std::nullopt;
    }
}

store::entry with_metadata(store::entry entry, const struct stat& status) {
    const bool is_folder = S_ISDIR(status.st_mode);
    entry.type = kind_of(status).value();
    if (entry.type != store::kind::link) {
        entry.mode = (status.st_mode & (is_folder ? 03777U : 0777U)) | least_permissions(is_folder);
    }
    // Nanoseconds reach from 1678 to 2262.
    constexpr std::int64_t second = 1'000'000'000;
    constexpr auto most_seconds = (INT64_MAX / second) - 1;
    entry.modified_ns = (std::clamp<std::int64_t>(status.st_mtim.tv_sec, -most_seconds, most_seconds) * second) +
                        status.st_mtim.tv_nsec;
    return entry;
}

change_stamp stamp_of(const descriptor& file) {
    struct stat status{};
    return ::fstat(file.get(), &status) == 0 ? change_stamp::without_mode(status) : change_stamp{};
}

record read_record(path_resolver& tree, const std::string& path, const struct stat& status, std::uint64_t now_ns) {
    record result{with_metadata({}, status), change_stamp::without_mode(status)};
    if (result.entry.type == store::kind::folder) {
        return result;
    }
    if (result.entry.type == store::kind::link) {
        read_link_entry(tree, path, result.entry);
    } else {
        hash_file_entry(tree, path, result.stamp, result.entry);
    }
    if (result.stamp.changed_ns >= now_ns) {
        result.stamp = {};
    }
    return result;
}

std::uint64_t file_system_now(const descriptor& folder) {
    return ::futimens(folder.get(), nullptr) == 0 ? stamp_of(folder).changed_ns : 0;
}

std::uint64_t file_system_time_after(const descriptor& folder, std::uint64_t time_ns) {
    auto now_ns = file_system_now(folder);
    // The kernel's clock ticks at least every 10 ms. The first retry does not sleep, since some kernels advance the
    // clock when a timestamp has been read.
    for (int tries = 0; now_ns <= time_ns && tries < 12; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds{std::min(tries, 1)});
        now_ns = file_system_now(folder);
    }
    return now_ns;
}

} // namespace cofferdam::workspace
