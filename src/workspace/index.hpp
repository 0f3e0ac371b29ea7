#pragma once

#include "workspace/cursor.hpp"

#include <unordered_map>

namespace cofferdam::workspace {

using record_map = std::unordered_map<std::string, record>;

/// What a folder held when it last agreed with the store. Whatever differs from it is unsynced work.
///
/// Its file is a log of checksummed batches, so saving costs what the change does. A batch that was cut off is
/// ignored, and a file that cannot be understood counts as empty: neither loses any work.
class index {
public:
    struct heading {
        std::string revision; ///< The store's, whose tree the records are.
        std::string folder;   ///< Which folder they describe, of all that may have had its path.
        std::string boot;
        std::uint64_t restores = 0;
        bool in_use = false; ///< A command may have run since the last sync.
        stamp root;
        auto fields() {
            return std::tie(revision, folder, boot, restores, in_use, root.inode, root.size, root.modified,
                            root.changed);
        }
    };

    /// Kept in memory only if there is no `path`.
    explicit index(std::string path = {}) : path_(std::move(path)) {}

    /// Reads the file, unless it is as this object left it.
    void refresh();
    void save();
    void clear();

    heading head;
    [[nodiscard]] const record_map& records() const { return records_; }
    void put(const std::string& path, record value);
    void erase(const std::string& path);

private:
    bool apply(std::string_view batch);

    std::string path_;
    record_map records_;
    std::vector<std::string> unsaved_;
    stamp file_;             ///< Zero if the file must be written anew.
    std::size_t logged_ = 0; ///< Batches and records in the file.
};

} // namespace cofferdam::workspace
