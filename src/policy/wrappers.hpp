#pragma once

// What is known of the programs and builtins that run other commands.

#include "policy/shell_reader.hpp"

namespace cofferdam::policy {

std::string_view base_name(std::string_view path);

/// Tells `listener` of the commands that this one would run, and of what cannot be told. Its first word is known.
/// True if it does nothing else worth judging, as with `env` and `bash -c`, and unlike `sudo` or `find`.
bool look_through(std::span<const shell_word> words, shell_listener& listener, int depth);

} // namespace cofferdam::policy
