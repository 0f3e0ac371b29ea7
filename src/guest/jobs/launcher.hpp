#pragma once

#include "guest/jobs/variables.hpp"
#include "guest/posix.hpp"
#include "protocol/messages.hpp"

#include <array>

#include <sys/types.h>

namespace cofferdam::guest {

inline constexpr std::size_t max_argument_size = (128UL * 1024) - 1;
/// The descriptor on which a process gets a script that is no argument.
inline constexpr int script_fd = 3;

class read_only_guard;

/// Collects a script as its parts arrive. A script that is too long for an argument moves to an anonymous file.
class script_text {
public:
    /// Returns a script that the process reads from `source`, which it gets as descriptor 3.
    static script_text from_descriptor(descriptor source);

    void append(std::string_view part);
    /// Moves the script to a file even if it is short, unless it is empty.
    void move_to_file();

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] const descriptor& file() const { return file_; }
    /// The errno with which storing the script failed, or 0.
    [[nodiscard]] int error() const { return error_; }

private:
    std::string text_;
    descriptor file_;
    int error_ = 0;
};

/// The result of an attempt to start a process.
struct launch_result {
    pid_t pid = -1;
    /// Not set for a program that is missing or cannot be executed: that process prints why, and exits with 127 or 126.
    std::optional<protocol::start_failed> failure;
};

inline launch_result failed_to_launch(std::string reason, bool bad_cwd = false) {
    return {.failure = protocol::start_failed{bad_cwd, std::move(reason)}};
}

/// Starts commands, each in a process group of its own.
class launcher {
public:
    /// `read_only` is null unless the workspace is a read-only copy, and must outlive the launcher.
    launcher(const protocol::setup& setup, const read_only_guard* read_only);

    /// On a writable root, a command may replace the folder that commands start in. This enters the new one.
    void enter_start_folder() const;
    /// Returns the command's `cwd` for a process that may be in an earlier start folder.
    [[nodiscard]] std::string cwd_from_anywhere(const protocol::command& command) const;
    /// Returns the variables by which the command differs from one that sets none.
    [[nodiscard]] std::vector<std::string> own_variables(const protocol::command& command) const {
        return variables_.own(command);
    }

    /// Returns the account for a command's `user`, or nothing if that is the container's. Its `error` is set if the
    /// user does not exist, or if the guest may not change to it.
    [[nodiscard]] std::optional<account> find_other_user(const std::string& user) const;

    /// Starts a program, a script or a file operation. `tag` comes from a `process_tracker`, or is 0 for no tag.
    [[nodiscard]] launch_result launch(const protocol::command& command, const script_text& script,
                                       std::array<int, 3> stdio, std::uint64_t tag = 0) const;

    /// The path of bash, or an empty string if the image has none.
    [[nodiscard]] std::string bash() const { return shell_path_.ends_with("bash") ? shell_path_ : ""; }

    /// Runs the shell once, doing nothing, so that the first command finds its files cached.
    void warm_up() const;

private:
    [[nodiscard]] std::vector<std::string> shell_arguments(const script_text& script) const;

    const read_only_guard* read_only_;
    std::string start_folder_; ///< Empty if it cannot be replaced.
    std::string shell_path_;
    command_variables variables_;
    std::string user_name_; ///< The request's name for the user `ids_`.
    user_ids ids_;
    bool separate_user_; ///< Whether the guest is root, and every process changes to `ids_`.
};

} // namespace cofferdam::guest
