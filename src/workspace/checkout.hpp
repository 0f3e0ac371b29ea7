#pragma once

// From the store to a folder.

#include "workspace/index.hpp"

#include <set>

namespace cofferdam::workspace {

/// Brings a folder from its index to a tree, and the index with it. Only what is still as the index has it is ever
/// replaced or removed. Each entry appears whole.
class checkout {
public:
    struct plan {
        const descriptor* staging = nullptr; ///< A folder on the same file system, where entries are made.
        std::string staged_name;
        bool for_commands = false; ///< Root gives what it makes to the commands' user.
        /// What is missing, and unchanged in the store, was deleted by a command and is to stay so.
        bool keep_deletions = false;
        /// After a power cut a file may differ from its record without being new work.
        bool distrust_disk = false;
    };

    checkout(cursor& tree, index& known, store& kept, plan how)
        : tree_(tree), known_(known), kept_(kept), plan_(std::move(how)) {}

    /// Gives the paths where the folder keeps something else than `wanted` has, and not by a change to that version.
    std::vector<std::string> apply(const store::tree& wanted);
    /// Enters in the index what a checkout of `goal` did before it was cut off. It would pass for unsynced work.
    void recover(const record_map& goal);

private:
    void remove_unwanted(const store::tree& wanted);
    /// False if something else is in the way.
    bool bring(const std::string& path, const store::entry& entry);
    bool holds(const std::string& path, const struct stat& status, const record& expected);
    bool make_parents(const std::string& path);
    void write(const std::string& path, const store::entry& entry);
    void stage(const std::string& path, const store::entry& entry);
    void take_stamps();

    cursor& tree_;
    index& known_;
    store& kept_;
    plan plan_;
    std::set<std::string> written_;
};

/// Gives the entry to the user that commands run as, if this process is root.
void give_to_commands(const descriptor& folder, const char* name, std::string_view path);

} // namespace cofferdam::workspace
