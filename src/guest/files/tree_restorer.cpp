#include "guest/files/tree_restorer.hpp"

#include "filetree/entry_access.hpp"
#include "filetree/folder.hpp"
#include "filetree/node_writer.hpp"
#include "filetree/tree_walker.hpp"
#include "guest/posix.hpp"
#include "posix/paths.hpp"
#include "posix/staged_file.hpp"

#include <algorithm>
#include <utility>

#include <sys/utsname.h>

namespace cofferdam::guest::files {
namespace {

using filetree::node;

/// Writes the nodes that `wants` chooses into a folder.
class folder_restorer final : public tree_restorer {
public:
    folder_restorer(descriptor root, std::function<bool(const node&)> wants)
        : writer_(std::move(root), filetree::node_writer::if_denied::ignore), wants_(std::move(wants)) {}

    bool add(node entry) override {
        is_wanted_ = wants_(entry);
        return !is_wanted_ || writer_.add(std::move(entry));
    }
    bool write(std::uint64_t offset, std::string_view bytes) override {
        return !is_wanted_ || writer_.write(offset, bytes);
    }
    std::optional<filetree::node_failure> complete() override { return writer_.finish(); }

private:
    filetree::node_writer writer_;
    std::function<bool(const node&)> wants_;
    bool is_wanted_ = false;
};

/// Deletes all in a folder that this user may. Returns whether nothing remains.
bool delete_where_allowed(const descriptor& root) {
    if (empty_folder(root, {})) {
        return true;
    }
    const auto readable_root = filetree::open_subfolder(root.get(), ".");
    filetree::tree_walker walker{readable_root.get(), {.bound_descriptors = true}};
    while (const auto event = walker.next()) {
        if (event == filetree::walk_event::folder_left) {
            ::unlinkat(walker.folder(), walker.name().c_str(), AT_REMOVEDIR);
        } else if (event == filetree::walk_event::entry && ::unlinkat(walker.folder(), walker.name().c_str(), 0) != 0) {
            if (const auto status = walker.status(); status && S_ISDIR(status->st_mode)) {
                walker.enter_later();
            }
        }
    }
    return false;
}

/// Returns the lines of a file that end with the container's own name, or else all the others.
std::string lines_of_name_file(const std::string& path, bool with_own_name) {
    utsname system{};
    ::uname(&system);
    const auto text = read_all(open_for_reading(path));
    std::string lines;
    for (const auto line : split(text, '\n')) {
        if (!line.empty() && line.ends_with(system.nodename) == with_own_name) {
            lines.append(line).push_back('\n');
        }
    }
    return lines;
}

class name_file_restorer final : public tree_restorer {
public:
    explicit name_file_restorer(std::string path) : path_(std::move(path)) {}

    bool add(node /*entry*/) override { return true; }
    bool write(std::uint64_t /*offset*/, std::string_view bytes) override {
        content_ += bytes;
        return true;
    }
    std::optional<filetree::node_failure> complete() override {
        content_ += lines_of_name_file(path_, true);
        const descriptor file{::open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC)};
        return file && write_all(file.get(), content_) ? std::nullopt : std::optional{filetree::node_failure{}};
    }

private:
    std::string path_;
    std::string content_;
};

} // namespace

std::unique_ptr<tree_restorer> make_mount_restorer(const std::string& root) {
    auto folder = make_folders(root);
    if (!folder) {
        return nullptr;
    }
    // An engine fills a new volume from the image. What this user cannot delete of that is usually unchanged.
    const bool is_empty = delete_where_allowed(folder);
    const auto is_missing = [is_empty, root](const node& entry) {
        const auto found = is_empty || S_ISDIR(entry.mode)
                               ? std::nullopt
                               : filetree::entry_status(AT_FDCWD, (root + '/' + entry.path).c_str());
        return !found || found->st_mode != entry.mode || std::cmp_not_equal(found->st_mtime, entry.modified_seconds) ||
               (entry.has_content() && std::cmp_not_equal(found->st_size, entry.size));
    };
    return std::make_unique<folder_restorer>(std::move(folder), is_missing);
}

std::unique_ptr<tree_restorer> make_home_restorer(const std::string& root, const std::vector<std::string>& foreign) {
    const auto is_foreign = [&foreign](const std::string& path) {
        return std::ranges::any_of(foreign, [&](const auto& mount) { return within(path, mount); });
    };
    // The root stays as it is, because it belongs to whoever runs the snapshot.
    const auto wants = [is_foreign, root](const node& entry) {
        return !entry.path.empty() && !is_foreign(root + '/' + entry.path) &&
               !(entry.is_hard_link && is_foreign(root + '/' + entry.target));
    };
    auto folder = is_foreign(root) ? descriptor{} : make_folders(root);
    return folder || is_foreign(root) ? std::make_unique<folder_restorer>(std::move(folder), wants) : nullptr;
}

bool save_name_file(const std::string& path, filetree::node_encoder& encoder) {
    if (::access(path.c_str(), W_OK) != 0) {
        return true;
    }
    const auto content = lines_of_name_file(path, false);
    return encoder.begin_tree(path) && encoder.add({.path = "", .mode = S_IFREG, .size = content.size()}) &&
           encoder.write(0, content);
}

std::unique_ptr<tree_restorer> make_name_file_restorer(const std::string& path) {
    return std::make_unique<name_file_restorer>(path);
}

} // namespace cofferdam::guest::files
