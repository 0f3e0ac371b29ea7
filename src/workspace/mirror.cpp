#include "workspace/mirror.hpp"

#include "base/text.hpp"
#include "engine/owner.hpp"
#include "filetree/folder.hpp"
#include "posix/files.hpp"
#include "workspace/change_scan.hpp"
#include "workspace/checkout.hpp"

#include <algorithm>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

/// An index of the tree that a hydration is bringing, for as long as that has not finished.
constexpr const char* goal_file = "goal";

/// Inode numbers are used again, and so the time of birth is part of it.
std::string identity_of(const descriptor& folder) {
    struct statx status{};
    ::statx(folder.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    return std::to_string(status.stx_ino) + ':' + std::to_string(status.stx_btime.tv_sec) + '.' +
           std::to_string(status.stx_btime.tv_nsec);
}

} // namespace

bool may_be_unsynced(const std::string& home) {
    index known{home + "/index"};
    known.refresh();
    return known.head.in_use;
}

mirror::mirror(store& kept, std::string tenant, std::string home, const workspace_options& most)
    : kept_(kept), tenant_(std::move(tenant)), home_(std::move(home)), most_(most), boot_(read_boot_id()),
      index_(home_ + "/index") {}

cursor mirror::open(const descriptor& home) const {
    descriptor root{::openat(home.get(), files_folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    if (!root) {
        throw_errno("open", home_ + '/' + files_folder);
    }
    return {std::move(root), true};
}

bool mirror::folders_unchanged(cursor& tree) const {
    std::map<std::string_view, stamp> folders{{"", index_.head.root}};
    for (const auto& [path, one] : index_.records()) {
        if (one.entry.type == store::kind::folder) {
            folders.emplace(path, one.seen);
        }
    }
    return std::ranges::all_of(folders, [&](const auto& known) {
        const auto* folder = tree.folder(known.first);
        struct stat status{};
        return folder != nullptr && ::fstat(folder->get(), &status) == 0 && stamp::of(status) == known.second;
    });
}

descriptor mirror::make_home() const {
    make_private_folder(home_);
    auto home = open_file(home_, O_RDONLY | O_DIRECTORY);
    if (::faccessat(home.get(), files_folder, F_OK, AT_SYMLINK_NOFOLLOW) != 0) {
        // The index goes first: beside an empty folder it would say that everything has been deleted.
        if ((::unlinkat(home.get(), "index", 0) != 0 && errno != ENOENT) ||
            ::mkdirat(home.get(), files_folder, 0755) != 0) {
            throw_errno("make the folder", home_ + '/' + files_folder);
        }
    }
    return home;
}

std::string mirror::check_out(bool for_writing) {
    const auto restores = kept_.restores(tenant_);
    index_.refresh();
    auto& head = index_.head;
    if (!head.folder.empty() && head.restores < restores) {
        remove();
    }
    const auto home = make_home();
    auto tree = open(home);
    index_.refresh();
    if (auto identity = identity_of(*tree.folder("")); identity != head.folder) {
        give_to_commands(home, files_folder, home_);
        index_.clear();
        head.folder = std::move(identity);
    }
    head.restores = restores;

    auto revision = kept_.revision({tenant_, {}});
    const bool rebooted = head.boot != boot_;
    const bool behind = revision != head.revision || rebooted || (!head.in_use && !folders_unchanged(tree)) ||
                        ::faccessat(home.get(), goal_file, F_OK, 0) == 0;
    std::string warning;
    if (behind) {
        warning = catch_up(home, tree, rebooted);
        head.revision = std::move(revision);
        head.boot = boot_;
    }
    if (behind || (for_writing && !head.in_use)) {
        head.in_use = head.in_use || for_writing;
        index_.save();
    }
    if (behind && ::unlinkat(home.get(), goal_file, 0) != 0) {
        throw_errno("remove", home_ + '/' + goal_file);
    }
    return warning;
}

std::string mirror::catch_up(const descriptor& home, cursor& tree, bool rebooted) {
    checkout work{tree,
                  index_,
                  kept_,
                  {.staging = &home,
                   .staged_name = "incoming",
                   .for_commands = true,
                   .keep_deletions = index_.head.in_use,
                   .distrust_disk = rebooted}};
    index goal{home_ + '/' + goal_file};
    goal.refresh();
    if (!goal.head.folder.empty()) {
        work.recover(goal.records());
        index_.save();
    }
    const auto wanted = kept_.list({tenant_, {}});
    goal.clear();
    goal.head.folder = index_.head.folder;
    for (const auto& [path, entry] : wanted) {
        goal.put(path, {entry, {}});
    }
    goal.save();
    return keep_stored_version(work.apply(wanted));
}

std::string mirror::keep_stored_version(const std::vector<std::string>& conflicts) {
    if (conflicts.empty()) {
        return {};
    }
    const auto name = "conflict-" + to_timestamp(std::chrono::system_clock::now()) + '-' + random_name(4);
    kept_.copy({tenant_, {}}, {tenant_, name});
    return "unsynced work differs from the store at " + quote(conflicts.front()) +
           (conflicts.size() > 1 ? " and " + std::to_string(conflicts.size() - 1) + " more" : "") +
           ", and is kept; the store's version is in the snapshot " + quote(name);
}

sync_report mirror::sync(bool last) {
    const auto home = open_file(home_, O_RDONLY | O_DIRECTORY);
    auto tree = open(home);
    index_.refresh();
    auto& head = index_.head;
    if (identity_of(*tree.folder("")) != head.folder) {
        throw std::runtime_error{"the workspace's folder was replaced during the run"};
    }
    auto found = take_survey(tree, index_.records(), most_, &home, !last);
    if (!found.changed.empty() || !found.report.deleted.empty() || head.revision.empty()) {
        head.revision = commit_survey(found, tree, kept_, tenant_, head.revision);
    }
    for (const auto& path : found.report.deleted) {
        index_.erase(path);
    }
    for (auto* list : {&found.changed, &found.touched}) {
        for (auto& [path, current] : *list) {
            index_.put(path, std::move(current));
        }
    }
    head.root = found.root;
    head.in_use = !last;
    try {
        index_.save();
    } catch (const std::system_error&) { // NOLINT(bugprone-empty-catch)
        // The work is stored. From the old index, the next hydration finds that the folder already has it.
    }
    return std::move(found.report);
}

void mirror::remove() {
    // Renamed first, since half a folder would pass for unsynced work.
    const auto doomed = home_ + ".removed";
    for (const bool is_leftover : {true, false}) {
        if (!is_leftover && ::rename(home_.c_str(), doomed.c_str()) != 0 && errno != ENOENT) {
            throw_errno("remove", home_);
        }
        const descriptor folder{::open(doomed.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
        if (folder && (!empty_folder(folder, {}) || ::rmdir(doomed.c_str()) != 0)) {
            throw_errno("remove", doomed);
        }
    }
    index_.clear();
}

} // namespace cofferdam::workspace
