#pragma once

#include "filetree/stream_format.hpp"
#include "filetree/tree_stream.hpp"
#include "filetree/tree_walker.hpp"

#include <functional>
#include <map>
#include <set>

namespace cofferdam::filetree {

/// Reads a tree, and produces its stream one part at a time.
class tree_packer : public tree_stream {
public:
    /// Packs the content of a folder, or one file under its own name.
    explicit tree_packer(std::string path) : tree_stream(std::move(path)) {}
    /// Packs the `changed` paths below `root` as a stream of changes.
    tree_packer(std::string path, const descriptor& root, const std::set<std::string>& changed);

    /// Returns about `enough` bytes of the stream, or fewer at the end and after a failure.
    std::string next(std::size_t enough);

    /// Is called with each regular file's relative path, the file and its status. Returns whether it was
    /// `edited_in_place`.
    using file_inspector = std::function<bool(const std::string&, const descriptor&, const struct stat&)>;
    void before_reading(file_inspector inspect) { before_reading_ = std::move(inspect); }

private:
    void start(std::string& out);
    void pack_next_event(std::string& out);
    void select_entries();
    /// `open_error` is the errno with which the walker has failed to enter the entry, if it has.
    void pack_entry(std::string& out, int open_error = 0);
    void pack_folder(std::string& out);
    void pack_file(std::string& out, descriptor file, const std::string& name);
    void pack_content(std::string& out, std::size_t max_size);

    std::map<std::string, std::set<std::string>> changed_names_; ///< By the path of their folder.
    descriptor root_;
    std::optional<tree_walker> walker_;
    descriptor file_;                ///< The file whose content is being packed.
    std::uint64_t content_left_ = 0; ///< The bytes of it that remain.
    file_inspector before_reading_;
};

} // namespace cofferdam::filetree
