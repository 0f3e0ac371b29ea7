#pragma once

#include "testing/rig.hpp"

#include <cofferdam/tools.hpp>

namespace testing {

/// Calls a tool, and waits for its answer. Checks that the call completes neither inline nor with an error code.
inline tools::answer call_tool(rig& test_rig, const tools::registry& registry, std::string name,
                               std::string_view arguments, tools::context call_context = {}) {
    std::optional<tools::answer> received;
    registry.async_call(std::move(name), arguments, std::move(call_context),
                        [&](error_code error, tools::answer answer) {
                            CHECK_FALSE(error);
                            received = std::move(answer);
                        });
    CHECK_FALSE(received.has_value());
    test_rig.until([&] { return received.has_value(); });
    return *received;
}

} // namespace testing
