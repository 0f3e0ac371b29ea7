#pragma once

#include "base/digest.hpp"

#include <filesystem>
#include <ranges>

namespace cofferdam {

/// Adds a value to an approval id. Issued tokens depend on this encoding, and so on the values of enumerators.
template <class Value>
void hash_value(sha256& digest, const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
        digest.add_field(value);
    } else if constexpr (std::is_same_v<Value, std::filesystem::path>) {
        digest.add_field(value.native());
    } else if constexpr (requires { value.has_value(); }) {
        hash_value(digest, value.has_value());
        if (value) {
            hash_value(digest, *value);
        }
    } else if constexpr (std::ranges::range<Value>) {
        hash_value(digest, value.size());
        for (const auto& item : value) {
            hash_value(digest, item);
        }
    } else if constexpr (requires { value.second; }) {
        hash_value(digest, value.first);
        hash_value(digest, value.second);
    } else {
        static_assert(std::is_trivially_copyable_v<Value> && sizeof value <= 8);
        digest.add_field({reinterpret_cast<const char*>(&value), sizeof value});
    }
}

} // namespace cofferdam
