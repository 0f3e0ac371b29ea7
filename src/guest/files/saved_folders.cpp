// The operations that carry the folders of a container that its root file system does not hold, for a fork or a
// snapshot.

#include "filetree/node_reader.hpp"
#include "filetree/node_stream.hpp"
#include "guest/environment/mounts.hpp"
#include "guest/files/operations.hpp"
#include "guest/files/tree_restorer.hpp"
#include "guest/posix.hpp"
#include "posix/paths.hpp"
#include "protocol/paths.hpp"

#include <algorithm>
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

int report_failure(const filetree::node_failure& failure) {
    return report_error({.path = failure.path}, failure.error);
}

/// Writes the writable mounts that are within `top`, but not those within `left_out`.
/// If they are all empty, it writes nothing unless `even_if_empty`.
int save_mounts_within(std::string_view top, const std::string& left_out, bool even_if_empty) {
    const auto mountinfo = read_all(open_for_reading("/proc/self/mountinfo"));
    const auto listed = mount_points(mountinfo);
    const std::set<std::string> mounts(listed.begin(), listed.end());
    filetree::node_encoder encoder{STDOUT_FILENO};
    bool has_entries = false;
    for (const auto& path : writable_mounts(mountinfo)) {
        // A pod has its termination log in the guest's folder.
        const bool is_systems = within(path, "/proc") || within(path, "/sys") || within(path, guest_folder) ||
                                (within(path, "/dev") && path != "/dev/shm");
        if (path == "/" || is_systems || !within(path, top) || (!left_out.empty() && within(path, left_out))) {
            continue;
        }
        const descriptor root{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
        if (!root && errno == ENOTDIR) {
            if (is_name_file(path) && !save_name_file(path, encoder)) {
                return report_error({.path = path});
            }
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

/// Writes each tree of a stream with the writer that `writer_for` returns for its root, or null on failure.
int restore_trees(int fd, const std::function<std::unique_ptr<tree_restorer>(const std::string&)>& writer_for) {
    // Folders get their modes last, because a tree may be inside an earlier one.
    std::vector<std::pair<std::string, std::unique_ptr<tree_restorer>>> writers;
    const auto failure = filetree::decode_nodes(
        fd, [&](const std::string& path) { return writers.emplace_back(path, writer_for(path)).second.get(); });
    if (failure) {
        return report_failure(*failure);
    }
    for (; !writers.empty(); writers.pop_back()) {
        if (const auto last = writers.back().second->complete()) {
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
    return restore_trees(STDIN_FILENO, [](const std::string& path) {
        return is_name_file(path) ? make_name_file_restorer(path) : make_mount_restorer(path);
    });
}

int restore_home(const file_request& req) {
    // The sandbox that was saved may have had other mounts, and files of its own where this one has the host's.
    const auto mountinfo = read_all(open_for_reading("/proc/self/mountinfo"));
    const auto writable = writable_mounts(mountinfo);
    auto foreign = mount_points(mountinfo);
    std::erase_if(foreign, [&](const auto& path) {
        return !within(path, home_folder) || std::ranges::count(writable, path) != 0;
    });
    if (!req.path.empty()) {
        foreign.push_back(req.path);
    }
    const auto saved = open_for_reading(std::string{saved_home_file});
    const auto writer_for = [&](const std::string& path) { return make_home_restorer(path, foreign); };
    return saved ? restore_trees(saved.get(), writer_for) : report_error({.path = std::string{saved_home_file}});
}

} // namespace cofferdam::guest::files
