#pragma once

#include <string_view>

namespace cofferdam::guest {

/// Whether the guest performs the named step of those that keep one run from the next.
///
/// In the library's guest this is always true. The tests link a guest with another definition, to show that each step
/// has a test that fails without it.
bool step_enabled(std::string_view name);

} // namespace cofferdam::guest
