#pragma once

// The bash code that the guest gives to a persistent shell.

#include "protocol/messages.hpp"

#include <string>
#include <string_view>

namespace cofferdam::guest {

/// The signal that makes a shell abandon its command. This is SIGRTMAX, which scripts have no use for.
inline constexpr int abandon_signal = 64;

/// A variable that the shell must start with. Bash then treats BASH_SOURCE as an ordinary variable, which the shell's
/// code can hide while it sources a command file.
inline constexpr std::string_view shell_start_variable = "BASH_SOURCE=";

/// What a command file needs besides the command.
struct shell_command_context {
    std::string out_path;
    std::string err_path;
    std::string in_path;       ///< Empty if the command has no input.
    std::string input_marker;  ///< The shell prints this once it has opened `in_path`.
    int last_status = 0;       ///< The value of $? when the command starts.
    bool may_be_first = false; ///< Whether the shell may not have started any command, and so not read BASH_ENV.
};

/// Returns what a new shell runs first. The shell has inherited the command file as `command_fd`.
std::string shell_prologue(int command_fd);

/// Returns the content of the command file, which runs `script` or the command's `argv`.
std::string shell_command_file(const protocol::command& command, std::string_view script,
                               const shell_command_context& context);

/// Returns the start of a line that runs the command file.
std::string_view shell_run_request();

/// Returns the end of a line that makes the shell print "NAME:STATUS.", or "NAME:STATUS!" if it cannot run any more
/// commands.
std::string shell_report_request(std::string_view name);

} // namespace cofferdam::guest
