#pragma once

// Recognises wrappers: programs and builtins, such as `env` and `sudo`, that run other commands.

#include "policy/shell_reader.hpp"

namespace cofferdam::policy {

std::string_view base_name(std::string_view path);

/// Reports to `listener` the commands that the command in `words` would run, and anything about it that is unclear. The
/// first word must be literal.
///
/// Returns true if the command is transparent, meaning that it does nothing else worth judging. `env` and `bash -c` are
/// transparent; `sudo` and `find` are not.
bool report_wrapped_commands(std::span<const shell_word> words, shell_listener& listener, int depth);

} // namespace cofferdam::policy
