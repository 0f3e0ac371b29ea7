#include "guest/environment/mounts.hpp"

#include "guest/posix.hpp"
#include "posix/paths.hpp"

#include <algorithm>
#include <map>

namespace cofferdam::guest {
namespace {

/// Decodes a path from mountinfo, where the kernel writes white space and backslashes as three octal digits.
std::string unescape_mount_path(std::string_view field) {
    std::string path;
    for (std::size_t i = 0; i < field.size(); ++i) {
        if (field[i] == '\\' && i + 3 < field.size()) {
            path += static_cast<char>(((field[i + 1] - '0') * 64) + ((field[i + 2] - '0') * 8) + (field[i + 3] - '0'));
            i += 3;
        } else {
            path += field[i];
        }
    }
    return path;
}

std::map<std::string, bool> writable_by_mount_point(std::string_view mountinfo) {
    std::map<std::string, bool> writable; // A later mount hides an earlier one at the same path.
    for (const auto line : split(mountinfo, '\n')) {
        if (const auto fields = split(line, ' '); fields.size() > 5) {
            writable[unescape_mount_path(fields[4])] = fields[5].starts_with("rw");
        }
    }
    return writable;
}

} // namespace

bool is_read_only_mount(std::string_view mountinfo, const std::string& path) {
    const auto writable = writable_by_mount_point(mountinfo);
    return writable.contains(path) && !writable.at(path);
}

std::vector<std::string> mount_points(std::string_view mountinfo) {
    std::vector<std::string> paths;
    for (const auto& [path, is_writable] : writable_by_mount_point(mountinfo)) {
        paths.push_back(path);
    }
    return paths;
}

std::vector<std::string> writable_mounts(std::string_view mountinfo) {
    std::vector<std::string> paths;
    for (const auto& [path, is_writable] : writable_by_mount_point(mountinfo)) {
        if (is_writable) {
            paths.push_back(path);
        }
    }
    return paths;
}

std::vector<std::string> stray_mounts(std::string_view mountinfo, const protocol::setup& setup) {
    std::vector<std::string> stray;
    for (const auto& path : writable_mounts(mountinfo)) {
        const bool explained =
            within(path, "/proc") || within(path, "/sys") || within(path, "/dev") ||
            std::ranges::count(setup.scratch, path) != 0 ||
            (!setup.workspace.empty() && within(path, setup.workspace) ? setup.workspace_writable
                                                                       : !setup.expect_read_only_root);
        const auto is_below = [&](const auto& folder) { return within(path, folder); };
        if (!explained || std::ranges::any_of(setup.read_only_mounts, is_below)) {
            stray.push_back(path);
        }
    }
    return stray;
}

} // namespace cofferdam::guest
