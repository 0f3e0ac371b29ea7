#pragma once

#include "base/text.hpp"

namespace cofferdam::policy {

/// Returns whether `item` is in `list`, which has a space before and after each of its items.
inline bool list_contains(std::string_view list, std::string_view item) {
    return !contains(item, " ") && contains(list, ' ' + std::string{item} + ' ');
}

} // namespace cofferdam::policy
