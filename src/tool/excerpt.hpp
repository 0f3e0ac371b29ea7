#pragma once

// Shortens a run's output for a language model.

#include <cofferdam/result.hpp>

namespace cofferdam::tools {

/// The shortened stdout and stderr of a run.
struct excerpts {
    std::string out;
    std::string err;
};

/// Returns both streams as the valid UTF-8 of their `screen_text`, without leading blank lines and trailing white
/// space.
///
/// Together they take at most `budget` bytes as JSON strings. Each stream gets half, plus what the other does not need.
/// A stream that is too long keeps its head and its tail, around a line that says how much is left out.
excerpts excerpt(const output& out, const output& err, std::size_t budget);

/// Returns the longest prefix of `text` that has at most `max_bytes` bytes, takes at most `budget` bytes as a JSON
/// string, and splits no character.
std::string_view head_within(std::string_view text, std::size_t max_bytes, std::size_t budget);

} // namespace cofferdam::tools
