#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cofferdam::protocol {

struct stack_limit {
    std::uint64_t bytes = 0; ///< 0 keeps the guest's own limit.
    bool is_hard = false;    ///< If not, a process may raise it.

    auto operator<=>(const stack_limit&) const = default;
};

/// What a template interpreter of warm Python is started with, and a fork of it therefore cannot change.
struct python_setup {
    std::vector<std::string> preload;   ///< The modules that a program finds imported.
    std::vector<std::string> held_back; ///< Those that it gets only when it imports them. They may be missing.
    std::vector<std::string> env;       ///< NAME=value pairs.
    stack_limit stack;

    /// Whether a template with this setup can run a command that asks for `wanted`.
    [[nodiscard]] bool serves(const python_setup& wanted) const {
        return preload == wanted.preload && env == wanted.env && stack == wanted.stack &&
               std::ranges::mismatch(held_back, wanted.held_back).in2 == wanted.held_back.end();
    }

    auto operator<=>(const python_setup&) const = default;
    auto fields() { return std::tie(preload, held_back, env, stack.bytes, stack.is_hard); }
};

} // namespace cofferdam::protocol
