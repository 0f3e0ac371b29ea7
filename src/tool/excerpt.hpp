#pragma once

// Output as a model gets it.

#include <cofferdam/result.hpp>

namespace cofferdam::tools {

struct excerpts {
    std::string out;
    std::string err;
};

/// Valid UTF-8, without leading blank lines and trailing white space. Together they take at most `budget` bytes as
/// JSON strings, and what one does not need of its half goes to the other. One that is too long keeps its head and its
/// tail, around a line that says how much is left out.
excerpts excerpt(const output& out, const output& err, std::size_t budget);

} // namespace cofferdam::tools
