#pragma once

#include "filetree/stream_format.hpp"
#include "filetree/tree_stream.hpp"
#include "posix/staged_file.hpp"

#include <deque>
#include <functional>
#include <map>
#include <optional>

namespace cofferdam::filetree {

/// Takes a stream, which it does not trust, one part at a time, and writes its tree into a folder.
class tree_unpacker : public tree_stream {
public:
    /// Unpacks a whole tree. If the folder is missing, it is created when the first record arrives.
    explicit tree_unpacker(std::string folder, std::uint64_t max_bytes = UINT64_MAX,
                           std::uint64_t max_entries = UINT64_MAX)
        : tree_stream(std::move(folder)), bytes_allowed_(max_bytes), entries_allowed_(max_entries) {}

    /// Unpacks a stream of changes into `root`, whose path is `folder`.
    tree_unpacker(std::string folder, const descriptor& root, std::uint64_t max_bytes, std::uint64_t max_entries)
        : tree_stream(std::move(folder), &root), bytes_allowed_(max_bytes), entries_allowed_(max_entries) {}

    /// Protects the work of others who use the same folder. `is_known` tells whether the entry at a path is as the
    /// sender last saw it. An entry that is not is never lost: the newer of two files takes the path, and the other
    /// version gets a `conflict_name` with `conflict_tag`. In this mode, an entry that cannot be written does not stop
    /// the rest.
    void protect_unknown(std::function<bool(const std::string&, const struct stat&)> is_known,
                         std::string conflict_tag) {
        is_known_ = std::move(is_known);
        conflict_tag_ = std::move(conflict_tag);
    }
    /// The paths that were left as they were in that mode, each with an errno, or with 0 if it was protected.
    [[nodiscard]] const std::map<std::string, int>& not_applied() const { return not_applied_; }
    /// The paths that both sides have changed, each with the path of the other version.
    [[nodiscard]] const std::map<std::string, std::string>& conflicts() const { return conflicts_; }

    /// Has a file that was `edited_in_place` written over the existing one, so that processes which have that open keep
    /// the file of this name. Use it only for a sender that is trusted.
    void follow_edits_in_place() { follows_edits_in_place_ = true; }

    /// What is left of the limit on bytes.
    [[nodiscard]] std::uint64_t bytes_allowed() const { return bytes_allowed_; }

    /// Unpacks the next part of the stream. Returns false after a failure.
    bool feed(std::string_view bytes);

private:
    /// A folder whose end record has not arrived yet.
    struct level {
        descriptor folder;     ///< Invalid if the folder could not be written.
        std::string prefix;    ///< Its relative path and a slash. The root's is empty.
        file_entry entry = {}; ///< Has the mode and the time that it gets at its end, if any.
    };

    [[nodiscard]] int current_folder() const { return levels_.back().folder.get(); }
    /// The relative path of `entry_`.
    [[nodiscard]] std::string entry_path() const { return levels_.back().prefix + entry_.name; }

    void consume_record(std::string_view& bytes);
    void consume_content(std::string_view& bytes);
    void apply_record();
    void end_folder();
    /// Lists `entry_` in `unchanged_` if `protect_unknown` allows that, and otherwise fails. Returns whether to go on.
    bool leave_unchanged(int cause);

    // These work on `entry_`. When they return false, errno has the cause, or 0 if the existing entry is protected.
    bool create_entry();
    /// Copies the complete `file_` over the existing file. It fails for a running program, and for hard links.
    bool overwrite_existing();
    /// Removes the existing entry, unless the new one can replace it in one step or merge with it.
    bool remove_obstacle();
    bool remove_existing();
    /// Has `entry_` written under its conflict name, since its own holds something that the sender has not seen.
    void divert_entry();
    /// Once a diverted entry is complete, drops it if it equals the other version, or gives it the path if it is newer.
    void settle_conflict();
    bool create_folder();
    bool create_link();

    [[nodiscard]] bool sender_knows(int folder, const std::string& name, const std::string& path,
                                    const struct stat& status) const;
    void set_mode_and_time(const descriptor& target, const file_entry& entry) const;

    std::uint64_t bytes_allowed_;
    std::uint64_t entries_allowed_;
    bool follows_edits_in_place_ = false;
    std::deque<level> levels_; ///< A deque, since `file_` refers to the descriptor of its folder.
    std::string partial_record_;
    file_entry entry_;                ///< The latest record.
    std::uint64_t content_left_ = 0;  ///< The bytes of its content that have not arrived yet.
    std::optional<staged_file> file_; ///< Receives that content. If it is empty, the content is dropped.
    std::function<bool(const std::string&, const struct stat&)> is_known_;
    std::map<std::string, int> not_applied_;
    std::string conflict_tag_;
    std::string contested_name_; ///< The real name of `entry_`, if that has been diverted.
    std::map<std::string, std::string> conflicts_;
};

} // namespace cofferdam::filetree
