#pragma once

// A tree of files as a stream, for both directions. Each record is a `file_entry`, encoded as one string. A file's
// bytes follow its record; a folder's entries follow its record, up to one with no mode. A last such record ends the
// stream.
//
// A tree of changes has only some paths, each as it now is, and the folders above them. It can say that there is
// nothing at a path. Its entries replace those of any kind, and keep their modes and times.
//
// Records have names and no paths, and both ends go from open folder to open folder without following a link. So no
// stream can make the unpacker write outside its folder.

#include "filetree/folder.hpp"
#include "posix/staged_file.hpp"
#include "protocol/codec.hpp"
#include "protocol/files.hpp"

#include <deque>
#include <functional>
#include <map>
#include <set>

#include <sys/stat.h>

namespace cofferdam::filetree {

using protocol::file_entry;

/// Each level holds a descriptor.
inline constexpr std::size_t max_depth = 128;

/// What the packer and the unpacker share. They block, and after a failure do nothing more.
class tree_stream {
public:
    /// The stream is whole.
    [[nodiscard]] bool done() const { return done_; }
    /// An errno, or 0.
    [[nodiscard]] int error() const { return error_; }
    /// The path at which that happened, and the cause.
    [[nodiscard]] const std::string& fault() const { return fault_; }
    /// FIFOs, sockets and devices.
    [[nodiscard]] const std::vector<std::string>& skipped() const { return skipped_; }

protected:
    /// For a tree of changes, `opened` is the root, and outlives this.
    explicit tree_stream(std::string root, const descriptor* opened = nullptr)
        : root_(std::move(root)), opened_(opened) {}

    struct level {
        descriptor folder;
        std::string path; ///< Relative; empty, or with a slash at its end.
        std::vector<folder_entry> left = {};
        file_entry entry = {};
    };

    /// With errno, or with `number` and a `cause` of its own. Gives false.
    bool fail(const std::string& name, int number = errno, const char* cause = nullptr);
    bool enter(const std::string& name, int flags);
    void leave();
    void skip(const std::string& name) { skipped_.push_back(levels_.back().path + name); }

    [[nodiscard]] bool of_changes() const { return opened_ != nullptr; }
    [[nodiscard]] descriptor reopen_root() const;

    std::string root_;
    const descriptor* opened_;
    std::deque<level> levels_;
    std::uint64_t left_ = 0; ///< Of the file that is under way.
    std::string name_;       ///< Its name.

private:
    bool done_ = false;
    int error_ = 0;
    std::string fault_;
    std::vector<std::string> skipped_;
};

class tree_packer : public tree_stream {
public:
    /// Packs the content of a folder, or one file by its name.
    explicit tree_packer(std::string path) : tree_stream(std::move(path)) {}
    /// Packs changes. What may not be read counts as missing.
    tree_packer(std::string path, const descriptor& root, const std::set<std::string>& changed);

    /// About `enough` bytes; fewer at the end, or after a failure.
    std::string next(std::size_t enough);

private:
    bool begin(std::string& out);
    bool list();
    bool add_entry(std::string& out, const std::string& name);
    bool add_file(std::string& out, int folder, const std::string& path, int flags);
    bool add_content(std::string& out, std::size_t most);

    descriptor file_;
    std::map<std::string, std::set<std::string>> changed_; ///< Names, by the path of their level.
};

class tree_unpacker : public tree_stream {
public:
    /// The folder is made, if need be, when the first record comes.
    explicit tree_unpacker(std::string folder, std::uint64_t most_bytes = UINT64_MAX,
                           std::uint64_t most_entries = UINT64_MAX)
        : tree_stream(std::move(folder)), bytes_allowed_(most_bytes), entries_allowed_(most_entries) {}

    /// Unpacks changes.
    tree_unpacker(std::string folder, const descriptor& root, std::uint64_t most_bytes, std::uint64_t most_entries)
        : tree_stream(std::move(folder), &root), bytes_allowed_(most_bytes), entries_allowed_(most_entries) {}

    /// For a folder that others use too. `is_known` tells whether what is at a path is as the sender last had it. What
    /// is not is never removed, and is replaced only by something newer. An entry that fails no longer stops the rest.
    void protect_unknown(std::function<bool(const std::string&, const struct stat&)> is_known) {
        is_known_ = std::move(is_known);
    }
    /// The paths that so stayed as they were: with 0 for that reason, or with an errno.
    [[nodiscard]] const std::map<std::string, int>& unchanged() const { return unchanged_; }

    /// What is left of the limit on bytes.
    [[nodiscard]] std::uint64_t bytes_allowed() const { return bytes_allowed_; }

    /// False after a failure.
    bool feed(std::string_view bytes);

private:
    bool take_record(std::string_view& bytes);
    bool apply(const file_entry& entry);
    bool place(const file_entry& entry);
    bool pass_over(const std::string& name, int number = errno);
    bool clear_for(const file_entry& entry);
    bool remove(const descriptor& folder, const std::string& above, const std::string& name, std::size_t depth);
    [[nodiscard]] bool is_known(int folder, const std::string& above, const std::string& name,
                                const struct stat& status) const;
    bool make_folder(const file_entry& entry);
    void restore(const descriptor& made, const file_entry& entry) const;
    bool make_link(const file_entry& entry);
    bool take_content(std::string_view& bytes);

    std::uint64_t bytes_allowed_;
    std::uint64_t entries_allowed_;
    std::string record_;
    file_entry entry_;                ///< Of the file that is under way.
    std::optional<staged_file> file_; ///< None for content that is dropped.
    std::function<bool(const std::string&, const struct stat&)> is_known_;
    std::map<std::string, int> unchanged_;
};

} // namespace cofferdam::filetree
