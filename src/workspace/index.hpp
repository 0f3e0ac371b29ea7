#pragma once

#include "workspace/record.hpp"

#include <unordered_map>

namespace cofferdam::workspace {

using record_map = std::unordered_map<std::string, record>;

/// Returns the fields of a stamp that an index file holds, in the order of its format.
template <class Stamp>
auto saved_stamp_fields(Stamp& stamp) {
    return std::tie(stamp.inode, stamp.size, stamp.modified_ns, stamp.changed_ns);
}

/// Records what a folder held when it last agreed with the store. Whatever differs from that is unsynced work.
///
/// Its file is a log of checksummed batches, so the cost of saving is proportional to the change. A batch that was
/// cut off is ignored, and a file that cannot be parsed counts as empty. Neither loses any work.
class index {
public:
    /// The facts about the folder as a whole, with which each batch starts.
    struct header_fields {
        std::string revision;       ///< The store's revision that the records describe.
        std::string folder_id;      ///< Tells the folder from others that have had the same path.
        std::string boot_id;        ///< The boot of this machine in which the folder was last updated.
        std::uint64_t restores = 0; ///< The store's count of restores at the last checkout.
        bool in_use = false;        ///< Whether a command may have run since the last sync.
        change_stamp root_stamp;

        auto fields() {
            return std::tuple_cat(std::tie(revision, folder_id, boot_id, restores, in_use),
                                  saved_stamp_fields(root_stamp));
        }
    };

    /// An index without a `path` exists only in memory.
    explicit index(std::string path = {}) : path_(std::move(path)) {}

    /// Reads the file, unless it is as this object left it.
    void refresh();
    void save();
    void clear();

    header_fields header;
    [[nodiscard]] const record_map& records() const { return records_; }
    void put(const std::string& path, record value);
    void erase(const std::string& path);

private:
    bool apply_batch(std::string_view batch, bool is_format_1);

    std::string path_;
    record_map records_;
    std::vector<std::string> unsaved_paths_;
    change_stamp file_stamp_;      ///< Zero if the file must be rewritten.
    std::size_t logged_items_ = 0; ///< The number of batches and records in the file.
};

} // namespace cofferdam::workspace
