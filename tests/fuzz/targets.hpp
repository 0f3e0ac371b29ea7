#pragma once

// One target for each parser. libFuzzer drives them from main.cpp, and a seeded mutator from properties.cpp.

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

struct target {
    std::string_view name;
    /// Throws if a property does not hold. Tells whether the parser accepted some of the input.
    bool (*check)(std::string_view input);
    std::vector<std::string> seeds;
};

target frames();
target tree();
target docker_stream();
target proxy();
target shell_rules();
target batch();
target mcp();
target serve();
target command_rules();
target terminal();
target headers();
target service_files();
target service_archive();
target service_connection();

inline std::vector<target> all_targets() {
    return {frames(),
            tree(),
            docker_stream(),
            proxy(),
            shell_rules(),
            batch(),
            mcp(),
            serve(),
            command_rules(),
            terminal(),
            headers(),
            service_files(),
            service_archive(),
            service_connection()};
}

/// No parser throws this, nor catches it.
struct violation {
    std::source_location where;
};

inline void require(bool holds, std::source_location where = std::source_location::current()) {
    if (!holds) {
        throw violation{where};
    }
}

/// The input in parts of 1 to 16 bytes, or in one. Where the cuts fall follows from the input.
inline std::vector<std::string_view> parts_of(std::string_view input, bool split) {
    std::vector<std::string_view> parts;
    while (!input.empty()) {
        parts.push_back(input.substr(0, split ? 1 + (static_cast<unsigned char>(input.front()) % 16U) : input.size()));
        input.remove_prefix(parts.back().size());
    }
    return parts;
}

} // namespace fuzz
