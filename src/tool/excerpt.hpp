#pragma once

// Output as a model gets it.

#include <cofferdam/result.hpp>

#include <boost/json/object.hpp>

namespace cofferdam::tools {

struct excerpts {
    std::string out;
    std::string err;
};

/// Valid UTF-8, without leading blank lines and trailing white space. Together they take at most `budget` bytes as
/// JSON strings, and what one does not need of its half goes to the other. One that is too long keeps its head and its
/// tail, around a line that says how much is left out.
excerpts excerpt(const output& out, const output& err, std::size_t budget);

/// The longest start of `text` that has at most `most` bytes, takes at most `budget` as a JSON string, and splits no
/// character.
std::string_view head_within(std::string_view text, std::size_t most, std::size_t budget);

/// Adds what the model should know of a run beside its output: a refusal, memory, no sandbox, and warnings.
void add_notes(boost::json::object& fields, const result& outcome);

} // namespace cofferdam::tools
