#pragma once

#include "filetree/node.hpp"

#include <map>
#include <optional>

namespace cofferdam::filetree {

/// Writes nodes, which it does not trust, into a folder. A node replaces what is at its path, but folders merge.
///
/// It goes from open folder to open folder and follows no link, so it writes nothing outside its root. A path that
/// tries to leave fails with EXDEV, and one that leads through a link or a file with ENOTDIR.
class node_writer : public node_sink {
public:
    /// Says what to do about an owner, a mode or an attribute that this process may not set.
    enum class if_denied { fail, ignore };

    node_writer(descriptor root, if_denied policy) : root_(std::move(root)), policy_(policy) {}

    bool add(node entry) override;
    bool write(std::uint64_t offset, std::string_view bytes) override;
    /// Shares the file's blocks where the file system can.
    bool copy_from(const descriptor& file, std::uint64_t size) override;

    /// Completes the last file, and gives the folders their modes and times. Returns the failure, if there is one.
    std::optional<node_failure> finish();

protected:
    /// Returns the folder that holds `path`, after making it if it is missing, or -1. It is valid until the next call.
    int open_parent(const std::string& path);
    static std::string name_in_parent(const std::string& path) { return path.substr(path.rfind('/') + 1); }

private:
    [[nodiscard]] descriptor open_folder(std::string_view path, bool creates) const;
    bool create(int parent, const std::string& name, const node& entry);
    bool remove(int parent, const std::string& path);
    [[nodiscard]] bool tolerates(int result) const;
    [[nodiscard]] bool apply(const descriptor& file, const node& entry) const;
    bool finish_file();

    descriptor root_;
    if_denied policy_;
    descriptor parent_;
    std::string parent_path_;
    descriptor file_;
    node file_node_;
    std::map<std::string, node, std::greater<>> folders_; ///< The deepest come first.
};

} // namespace cofferdam::filetree
