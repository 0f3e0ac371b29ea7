#pragma once

// Writes a tree from the store to a folder.

#include "base/text.hpp"
#include "workspace/index.hpp"

#include <map>
#include <set>

namespace cofferdam::workspace {

/// Updates a folder and its index to a target tree. It replaces or removes only entries that still match the index, and
/// each new entry appears complete. Where both sides have changed a path, the folder's entry is renamed first.
class checkout {
public:
    /// Configures a checkout.
    struct options {
        /// A folder on the same file system, in which each entry is created before it is moved to its path.
        const descriptor* staging_folder = nullptr;
        std::string staged_name;
        /// Whether new entries are passed to `chown_to_command_user`.
        bool for_commands = false;
        /// Whether an entry that is missing on disk and unchanged in the store was deleted by a command, and stays so.
        bool keep_deletions = false;
        /// Whether a file that differs from its record may be damage from a power cut, and so counts as a conflict.
        bool distrust_disk = false;
    };

    checkout(path_resolver& tree, index& folder_index, store& backing_store, options settings)
        : tree_(tree), index_(folder_index), store_(backing_store), options_(std::move(settings)) {}

    /// Does the update. Returns the paths at which the folder had something other than the version in `target` or an
    /// edit of that, each with the path at which that is kept. The latter is empty if the entry was missing.
    std::map<std::string, std::string> apply(const store::tree& target);
    /// Records in the index what an interrupted checkout of `target` had done, which would otherwise look like unsynced
    /// work.
    void recover(const record_map& target);

private:
    void remove_obsolete_entries(const store::tree& target);
    void update_entry(const std::string& path, const store::entry& entry);
    bool matches_record(const std::string& path, const struct stat& status, const record& expected);
    /// Whether something other than a folder is in the place of a folder above `path`.
    bool is_obstructed(const std::string& path);
    /// Renames the folder's side of a conflict.
    void set_aside(const std::string& path);
    void make_parents(const std::string& path);
    void update_metadata(const std::string& path, const store::entry& entry, const record* old);
    void update_folder_metadata(const store::tree& target);
    void apply_metadata(const std::string& path, const store::entry& entry);
    void write_entry(const std::string& path, const store::entry& entry);
    void stage_entry(const std::string& path, const store::entry& entry);
    void record_stamps();

    path_resolver& tree_;
    index& index_;
    store& store_;
    options options_;
    std::set<std::string> paths_to_stamp_;
    std::set<std::string> folders_needing_mode_;
    std::set<std::string> rebuilt_folders_; ///< Those that something else had replaced. All their content is written.
    std::string conflict_tag_ = random_name(8);
    std::map<std::string, std::string> conflicts_;
};

/// Makes the user that commands run as the owner of an entry, if this process is root.
void chown_to_command_user(const descriptor& folder, const char* name, std::string_view path);

} // namespace cofferdam::workspace
