#include "workspace/tenant_folder.hpp"

#include "base/text.hpp"
#include "engine/owner.hpp"
#include "filetree/tree_deleter.hpp"
#include "posix/files.hpp"
#include "workspace/change_commit.hpp"
#include "workspace/checkout.hpp"

#include <algorithm>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

/// The name of an index of the tree that is being checked out. The file exists until that checkout has finished.
constexpr const char* checkout_target_file = "goal";

/// Identifies a folder by its inode number and, since those are reused, its creation time.
std::string folder_id_of(const descriptor& folder) {
    struct statx status{};
    ::statx(folder.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    return std::to_string(status.stx_ino) + ':' + std::to_string(status.stx_btime.tv_sec) + '.' +
           std::to_string(status.stx_btime.tv_nsec);
}

std::string describe_conflicts(const std::map<std::string, std::string>& conflicts) {
    std::vector<std::string> kept;
    kept.reserve(conflicts.size());
    for (const auto& [path, kept_as] : conflicts) {
        kept.push_back(path + (kept_as.empty() ? " (which was deleted)" : " (kept as " + kept_as + ')'));
    }
    return kept.empty() ? "" : "the store's version has replaced unsynced work at " + one_line(join(kept));
}

} // namespace

bool may_be_unsynced(const std::string& path) {
    index folder_index{path + "/index"};
    folder_index.refresh();
    return folder_index.header.in_use;
}

tenant_folder::tenant_folder(store& backing_store, std::string tenant, std::string path, workspace_options limits)
    : store_(backing_store), tenant_(std::move(tenant)), path_(std::move(path)), limits_(std::move(limits)),
      boot_id_(read_boot_id()), index_(path_ + "/index") {}

path_resolver tenant_folder::open_files(const descriptor& folder) const {
    auto root = filetree::open_subfolder(folder.get(), files_folder, 0, O_PATH);
    if (!root) {
        throw_errno("open", path_ + '/' + files_folder);
    }
    return {std::move(root), true};
}

bool tenant_folder::folders_unchanged(path_resolver& tree) const {
    std::map<std::string_view, change_stamp> folders{{"", index_.header.root_stamp}};
    for (const auto& [path, indexed] : index_.records()) {
        if (indexed.entry.type == store::kind::folder) {
            folders.emplace(path, indexed.stamp);
        }
    }
    return std::ranges::all_of(folders, [&](const auto& indexed) {
        const auto* folder = tree.folder(indexed.first);
        return folder != nullptr && indexed.second != change_stamp{} && stamp_of(*folder) == indexed.second;
    });
}

descriptor tenant_folder::open_or_create() const {
    make_private_folder(path_);
    auto folder = open_file(path_, O_RDONLY | O_DIRECTORY);
    if (::faccessat(folder.get(), files_folder, F_OK, AT_SYMLINK_NOFOLLOW) != 0) {
        // The index is deleted first, because beside an empty folder it would mean that a command deleted everything.
        if ((::unlinkat(folder.get(), "index", 0) != 0 && errno != ENOENT) ||
            ::mkdirat(folder.get(), files_folder, 0755) != 0) {
            throw_errno("make the folder", path_ + '/' + files_folder);
        }
    }
    return folder;
}

std::string tenant_folder::check_out(bool for_writing) {
    const auto restores = store_.restores(tenant_);
    index_.refresh();
    auto& header = index_.header;
    std::string warning;
    if (!header.folder_id.empty() && header.restores < restores) {
        warning = keep_unsynced_work();
        remove();
    }
    const auto folder = open_or_create();
    auto tree = open_files(folder);
    index_.refresh();
    if (auto folder_id = folder_id_of(tree.root()); folder_id != header.folder_id) {
        chown_to_command_user(folder, files_folder, path_);
        index_.clear();
        header.folder_id = std::move(folder_id);
    }
    header.restores = restores;

    auto revision = store_.revision({tenant_, {}});
    const bool rebooted = header.boot_id != boot_id_;
    const bool out_of_date = revision != header.revision || rebooted || (!header.in_use && !folders_unchanged(tree)) ||
                             ::faccessat(folder.get(), checkout_target_file, F_OK, 0) == 0;
    if (out_of_date) {
        warning += update_from_store(folder, tree, rebooted);
        header.revision = std::move(revision);
        header.boot_id = boot_id_;
    }
    if (out_of_date || (for_writing && !header.in_use)) {
        header.in_use = header.in_use || for_writing;
        index_.save();
    }
    if (out_of_date && ::unlinkat(folder.get(), checkout_target_file, 0) != 0) {
        throw_errno("remove", path_ + '/' + checkout_target_file);
    }
    return warning;
}

std::string tenant_folder::update_from_store(const descriptor& folder, path_resolver& tree, bool rebooted) {
    checkout update{tree,
                    index_,
                    store_,
                    {.staging_folder = &folder,
                     .staged_name = "incoming",
                     .for_commands = true,
                     .keep_deletions = index_.header.in_use,
                     .distrust_disk = rebooted}};
    index target_index{path_ + '/' + checkout_target_file};
    target_index.refresh();
    if (!target_index.header.folder_id.empty()) {
        update.recover(target_index.records());
        index_.save();
    }
    const auto target = store_.list({tenant_, {}});
    target_index.clear();
    target_index.header.folder_id = index_.header.folder_id;
    for (const auto& [path, entry] : target) {
        target_index.put(path, {entry, {}});
    }
    target_index.save();
    return describe_conflicts(update.apply(target));
}

bool tenant_folder::is_behind_store() {
    index_.refresh();
    return index_.header.revision != store_.revision({tenant_, {}});
}

std::unique_ptr<staged_tree> tenant_folder::stage() {
    index_.refresh();
    const auto& header = index_.header;
    if (!header.in_use) {
        return nullptr;
    }
    const auto folder = open_file(path_, O_RDONLY | O_DIRECTORY);
    if (::faccessat(folder.get(), files_folder, F_OK, AT_SYMLINK_NOFOLLOW) != 0) {
        return nullptr;
    }
    auto tree = open_files(folder);
    auto scan = scan_for_changes(tree, index_.records(), limits_, nullptr, true);
    if (!scan.found_changes() && scan.left_out.empty() && !header.revision.empty()) {
        return nullptr;
    }
    auto staged = std::make_unique<staged_tree>(store_);
    const auto transaction = store_.begin(staged->name().tenant, {});
    store_steady_content(scan, tree, index_.records(), folder, *transaction);
    for (const auto& [path, indexed] : index_.records()) {
        if (!std::ranges::binary_search(scan.report.deleted, path)) {
            scan.changed.try_emplace(path, indexed);
        }
    }
    commit_changes(scan, tree, *transaction);
    staged->warning = std::move(scan.report.warning);
    staged->left_out = std::move(scan.left_out);
    return staged;
}

std::string tenant_folder::keep_unsynced_work() {
    const auto staged = stage();
    if (!staged) {
        return {};
    }
    const auto name = "unsynced-" + to_timestamp(std::chrono::system_clock::now()) + '-' + random_name(4);
    store_.copy(staged->name(), {tenant_, name});
    auto warning = "a restore has replaced unsynced work, which is kept in the snapshot " + quote(name);
    if (!staged->left_out.empty()) {
        const auto kept_folder = path_ + '.' + name;
        if (::rename((path_ + '/' + files_folder).c_str(), kept_folder.c_str()) != 0) {
            throw_errno("keep the unsynced work as", kept_folder);
        }
        warning += ", except for " + staged->left_out + ", which is in the folder " + quote(kept_folder);
    }
    return warning;
}

sync_report tenant_folder::sync(bool last) {
    const auto folder = open_file(path_, O_RDONLY | O_DIRECTORY);
    auto tree = open_files(folder);
    index_.refresh();
    auto& header = index_.header;
    if (folder_id_of(tree.root()) != header.folder_id) {
        throw std::runtime_error{"the workspace's folder was replaced during the run"};
    }
    auto scan = scan_for_changes(tree, index_.records(), limits_, &folder, !last);
    if (scan.found_changes() || header.revision.empty()) {
        const auto transaction = store_.begin(tenant_, header.revision);
        if (!last) {
            store_steady_content(scan, tree, index_.records(), folder, *transaction);
        }
        header.revision = commit_changes(scan, tree, *transaction);
    }
    for (const auto& path : scan.report.deleted) {
        index_.erase(path);
    }
    for (auto* group : {&scan.changed, &scan.touched}) {
        for (auto& [path, current] : *group) {
            index_.put(path, std::move(current));
        }
    }
    header.root_stamp = scan.root_stamp;
    header.in_use = !last || !scan.left_out.empty();
    if (!scan.left_out.empty()) {
        scan.report.error = "the workspace is over its limits, so all changes were stored but " + scan.left_out +
                            "; what was left out stays on disk, so delete it, have it ignored, or raise the limit";
    }
    try {
        index_.save();
    } catch (const std::system_error&) { // NOLINT(bugprone-empty-catch)
        // The work is stored. With the old index, the next checkout finds that the folder has it already.
    }
    return std::move(scan.report);
}

void tenant_folder::remove() {
    // The folder is renamed first, because a half-deleted one would look like unsynced work.
    const auto renamed_path = path_ + ".removed";
    const auto delete_renamed = [&] {
        if (const auto remaining = filetree::remove_tree(AT_FDCWD, renamed_path)) {
            errno = remaining->error;
            throw_errno("remove", renamed_path);
        }
    };
    delete_renamed(); // An interrupted removal may have left one.
    if (::rename(path_.c_str(), renamed_path.c_str()) != 0 && errno != ENOENT) {
        throw_errno("remove", path_);
    }
    delete_renamed();
    index_.clear();
}

} // namespace cofferdam::workspace
