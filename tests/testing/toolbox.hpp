#pragma once

#include "testing/rig.hpp"

#include <cofferdam/tools.hpp>

namespace testing {

/// Calls a tool, and expects no error code.
inline tools::answer call(rig& box, const tools::registry& all, std::string name, std::string_view arguments,
                          tools::context known = {}) {
    std::optional<tools::answer> got;
    all.async_call(std::move(name), arguments, std::move(known), [&](error_code error, tools::answer given) {
        CHECK_FALSE(error);
        got = std::move(given);
    });
    CHECK_FALSE(got.has_value());
    box.until([&] { return got.has_value(); });
    return *got;
}

} // namespace testing
