#pragma once

#include "posix/descriptor.hpp"

#include <string>
#include <vector>

namespace cofferdam::filetree {

/// The root and the outcome of a `tree_packer` or a `tree_unpacker`. Both block, and do nothing more after a failure.
class tree_stream {
public:
    /// Whether the stream is complete.
    [[nodiscard]] bool done() const { return done_; }
    /// The errno of the failure, or 0.
    [[nodiscard]] int error() const { return error_; }
    /// A message with the path and the cause of the failure.
    [[nodiscard]] const std::string& error_message() const { return error_message_; }
    /// The paths of the FIFOs, sockets and devices, which are not copied.
    [[nodiscard]] const std::vector<std::string>& skipped() const { return skipped_; }

    /// Makes the stream fail at any of these paths, which are relative to the root. The root's own is empty.
    void forbid(std::vector<std::string> paths) { forbidden_ = std::move(paths); }

protected:
    /// A stream of changes has an `open_root`, which must outlive this object.
    explicit tree_stream(std::string root_path, const descriptor* open_root = nullptr)
        : root_path_(std::move(root_path)), open_root_(open_root) {}

    /// Records a failure at `path`, which is relative to the root, and returns false. Without a `cause`, the message
    /// has the standard text for `error`.
    bool fail(const std::string& path, int error, const char* cause = nullptr);
    /// Records that the folder at `path` is deeper than `max_depth`, and returns false.
    bool fail_too_deep(const std::string& path) { return fail(path, EFBIG, "over 128 folders deep"); }
    /// Records a failure if `forbid` has named `path`, and returns whether it has.
    bool is_forbidden(const std::string& path);
    void skip(std::string path) { skipped_.push_back(std::move(path)); }
    void finish() { done_ = true; }

    [[nodiscard]] const std::string& root_path() const { return root_path_; }
    [[nodiscard]] bool carries_changes() const { return open_root_ != nullptr; }
    /// Opens the root of a stream of changes again, with the rights of the current user.
    [[nodiscard]] descriptor reopen_root() const;

private:
    std::string root_path_;
    const descriptor* open_root_;
    bool done_ = false;
    int error_ = 0;
    std::string error_message_;
    std::vector<std::string> skipped_;
    std::vector<std::string> forbidden_;
};

} // namespace cofferdam::filetree
