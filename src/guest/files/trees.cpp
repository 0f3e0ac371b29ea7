// The operations on whole trees: copies, and the synchronisation of a copied workspace.

#include "filetree/scan.hpp"
#include "filetree/tree_deleter.hpp"
#include "filetree/tree_packer.hpp"
#include "filetree/tree_unpacker.hpp"
#include "guest/files/operations.hpp"
#include "guest/posix.hpp"
#include "protocol/frame.hpp"

#include <set>

namespace cofferdam::guest::files {
namespace {

/// Writes the stream's error message to stderr, if it has one, and returns its error.
int report_stream_result(const filetree::tree_stream& tree) {
    write_all(STDERR_FILENO, tree.error_message());
    return tree.error();
}

int unpack_from_stdin(const file_request& req, filetree::tree_unpacker& unpacker) {
    for_each_chunk(STDIN_FILENO, UINT64_MAX, [&](std::string_view chunk) { return unpacker.feed(chunk); });
    return unpacker.done() || unpacker.error() != 0 ? report_stream_result(unpacker)
                                                    : report_error(req, EIO, "the copy was cut off");
}

int pack_to_stdout(const file_request& req, filetree::tree_packer packer) {
    while (!packer.done() && packer.error() == 0) {
        if (!write_all(STDOUT_FILENO, packer.next(chunk_size))) {
            return report_error(req);
        }
    }
    return report_stream_result(packer);
}

} // namespace

int copy_in(const file_request& req) {
    filetree::tree_unpacker unpacker{req.path};
    return unpack_from_stdin(req, unpacker);
}

int copy_out(const file_request& req) {
    return pack_to_stdout(req, filetree::tree_packer{req.path});
}

int scan_workspace(const file_request& req) {
    // A command may have removed the permissions of the workspace itself, which is this process's working directory.
    if (::access(".", R_OK | X_OK) != 0) {
        ::chmod("/proc/self/cwd", 0755);
    }
    const auto root = open_for_reading(req.path);
    if (!root) {
        return report_error(req);
    }
    std::string records;
    bool written = true;
    filetree::scan_tree(root, req.limit, true, [&](const auto& path, const auto& stamp, auto limit) {
        filetree::append_scan_record(records, path, stamp, limit);
        if (records.size() >= protocol::max_payload) {
            written = written && write_all(STDOUT_FILENO, std::exchange(records, {}));
        }
    });
    return written && write_all(STDOUT_FILENO, records) ? 0 : report_error(req);
}

int receive_changes(const file_request& req) {
    const auto root = open_for_reading(req.path);
    if (req.empties_first) {
        empty_folder(root, {});
    }
    filetree::tree_unpacker unpacker{req.path, root, UINT64_MAX, UINT64_MAX};
    unpacker.follow_edits_in_place();
    const int error = unpack_from_stdin(req, unpacker);
    return error != 0 ? error : scan_workspace(req);
}

int send_changes(const file_request& req) {
    std::string input;
    if (!read_into(input, STDIN_FILENO)) {
        return report_error(req);
    }
    std::set<std::string> changed_paths;
    for (const auto path : split(input, '\0')) {
        changed_paths.emplace(path);
    }
    changed_paths.erase("");
    const auto root = open_for_reading(req.path);
    return pack_to_stdout(req, {req.path, root, changed_paths});
}

} // namespace cofferdam::guest::files
