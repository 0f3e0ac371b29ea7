#include "runner/jobs/small_files.hpp"

#include <algorithm>

namespace cofferdam::detail {
namespace {

/// Whether the path leads down from the workspace by plain names, and through none of the `files`.
bool is_plain_new_path(const std::string& path, const std::map<std::string, std::string>& files) {
    for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
        end = path.find('/', begin);
        const auto name = std::string_view{path}.substr(begin, end - begin);
        if (name.empty() || name.size() > 255 || name == "." || name == ".." ||
            (end != std::string::npos && files.contains(path.substr(0, end)))) {
            return false;
        }
    }
    return true;
}

} // namespace

std::uint64_t room_for_small_files(const request::settings& settings) {
    return std::clamp<std::uint64_t>(settings.memory.value_or(UINT64_MAX) / 256, 256UL << 10U, 2UL << 20U);
}

std::uint64_t room_taken_by(const std::string& path, const std::string& bytes) {
    // The kernel takes memory for the file and for each folder above it.
    return bytes.size() + ((static_cast<std::uint64_t>(std::ranges::count(path, '/')) + 1) * 1024) + path.size();
}

bool files_go_with_command(const request::settings& settings, const container_spec& container) {
    const auto& files = settings.files;
    if (!container.separate_guest_user || container.workspace || !settings.cwd.empty() || !files.copied_in.empty()) {
        return false;
    }
    std::uint64_t total = 0;
    for (const auto& [path, bytes] : files.written) {
        total += room_taken_by(path, bytes);
        if (total > room_for_small_files(settings) || bytes.size() > settings.file_size.value_or(UINT64_MAX) ||
            !is_plain_new_path(path, files.written)) {
            return false;
        }
    }
    // Each file takes whole pages of the workspace.
    return total + (files.written.size() * (64UL << 10U)) <= settings.scratch_size;
}

void attach_file(protocol::command& command, const request::transfers& files, const std::string& path) {
    const auto mode = files.modes.find(path);
    command.file_names.push_back(path);
    command.file_contents.push_back(files.written.at(path));
    command.file_modes.push_back(mode != files.modes.end() ? static_cast<std::uint32_t>(mode->second)
                                                           : protocol::command::default_file_mode);
}

} // namespace cofferdam::detail
