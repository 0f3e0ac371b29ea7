#pragma once

#include <boost/json/value.hpp>

#include <string>
#include <string_view>

namespace cofferdam {

struct parsed_json {
    boost::json::value value;
    /// The top-level "id" as it was written, if it is a number that no 64-bit integer holds: a double would round it.
    std::string written_id;
    /// Names a repeated key, if there is one. The caller must then reject the message, which it can do under its id.
    std::string ambiguity;
};

enum class json_style {
    message,
    /// Comments and trailing commas are allowed, and a repeated key throws.
    handwritten,
};

/// Parses JSON with a bound on the number of values, so that memory stays proportional to `text.size()`.
/// A byte order mark is skipped.
/// Throws `std::invalid_argument`, with the position of the fault.
parsed_json parse_bounded_json(std::string_view text, std::size_t max_depth, json_style style = json_style::message);

} // namespace cofferdam
