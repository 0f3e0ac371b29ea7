// The operations that carry the folders of a container that its root file system does not hold, for a fork or a
// snapshot.

#include "filetree/node_reader.hpp"
#include "filetree/node_stream.hpp"
#include "filetree/node_writer.hpp"
#include "guest/environment/mounts.hpp"
#include "guest/files/operations.hpp"
#include "guest/posix.hpp"
#include "posix/paths.hpp"
#include "posix/staged_file.hpp"
#include "protocol/paths.hpp"

#include <set>

namespace cofferdam::guest::files {
namespace {

/// Reads one mount, without the mounts on it.
class mount_reader final : public filetree::node_reader {
public:
    mount_reader(std::string path, const std::set<std::string>& mounts) : path_(std::move(path)), mounts_(mounts) {}

    [[nodiscard]] bool has_entries() const { return has_entries_; }

private:
    bool wants(const filetree::tree_walker& walker, const struct stat& /*status*/) override {
        const bool is_own = !mounts_.contains(path_ + '/' + walker.path());
        has_entries_ = has_entries_ || is_own;
        return is_own;
    }

    std::string path_;
    const std::set<std::string>& mounts_;
    bool has_entries_ = false;
};

/// Leaves the root as it is. The home folder belongs to whoever runs the snapshot.
class content_writer final : public filetree::node_writer {
public:
    using node_writer::node_writer;

    bool add(filetree::node entry) override { return entry.path.empty() || node_writer::add(std::move(entry)); }
};

int report_failure(const filetree::node_failure& failure) {
    return report_error({.path = failure.path}, failure.error);
}

/// Writes the writable mounts that are folders and are within `top`, but not those within `left_out`.
/// If they are all empty, it writes nothing unless `even_if_empty`.
int save_mounts_within(std::string_view top, const std::string& left_out, bool even_if_empty) {
    const auto mountinfo = read_all(open_for_reading("/proc/self/mountinfo"));
    const auto listed = mount_points(mountinfo);
    const std::set<std::string> mounts(listed.begin(), listed.end());
    filetree::node_encoder encoder{STDOUT_FILENO};
    bool has_entries = false;
    for (const auto& path : writable_mounts(mountinfo)) {
        const bool is_kernels =
            within(path, "/proc") || within(path, "/sys") || (within(path, "/dev") && path != "/dev/shm");
        if (path == "/" || is_kernels || !within(path, top) || (!left_out.empty() && within(path, left_out))) {
            continue;
        }
        const descriptor root{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
        if (!root && errno == ENOTDIR) {
            continue;
        }
        if (!root || !encoder.begin_tree(path)) {
            return report_error({.path = path});
        }
        mount_reader reader{path, mounts};
        if (const auto failure = reader.read(root, encoder)) {
            return report_failure({path + '/' + failure->path, failure->error});
        }
        has_entries = has_entries || reader.has_entries();
    }
    return (!has_entries && !even_if_empty) || encoder.finish() ? 0 : report_error({.path = std::string{top}});
}

/// Writes each tree of a stream with a new `Writer`. `prepare` first gets its root.
template <class Writer>
int restore_trees(int fd, const std::function<void(const descriptor&)>& prepare) {
    // Folders get their modes last, because a tree may be inside an earlier one.
    std::vector<std::pair<std::string, std::unique_ptr<Writer>>> writers;
    const auto failure = filetree::decode_nodes(fd, [&](const std::string& path) -> filetree::node_sink* {
        auto root = make_folders(path);
        if (!root) {
            return nullptr;
        }
        prepare(root);
        writers.emplace_back(path, std::make_unique<Writer>(std::move(root), Writer::if_denied::ignore));
        return writers.back().second.get();
    });
    if (failure) {
        return report_failure(*failure);
    }
    for (; !writers.empty(); writers.pop_back()) {
        if (const auto last = writers.back().second->finish()) {
            return report_failure({writers.back().first + '/' + last->path, last->error});
        }
    }
    return 0;
}

} // namespace

int save_mounts(const file_request& req) {
    return save_mounts_within("", req.path, true);
}

int save_home(const file_request& req) {
    return save_mounts_within(home_folder, req.path, false);
}

int restore_mounts(const file_request& /*req*/) {
    // An engine fills a new volume from the image.
    return restore_trees<filetree::node_writer>(STDIN_FILENO, [](const descriptor& root) { empty_folder(root, {}); });
}

int restore_home(const file_request& req) {
    const auto saved = open_for_reading(std::string{saved_home_file});
    return saved ? restore_trees<content_writer>(saved.get(), [](const descriptor&) {}) : report_error(req);
}

} // namespace cofferdam::guest::files
