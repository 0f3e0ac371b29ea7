#pragma once

#include <boost/json/value.hpp>

#include <string>
#include <string_view>

namespace cofferdam {

struct parsed_json {
    boost::json::value value;
    /// The top-level "id" as it was written, if it is a number that no 64-bit integer holds: a double would round it.
    std::string written_id;
};

/// Parses in memory that follows the size of `text`, and not its count of values. Throws `std::invalid_argument`.
parsed_json parse_bounded_json(std::string_view text, std::size_t max_depth);

} // namespace cofferdam
