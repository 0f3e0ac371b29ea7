// Makes a guest that leaves out the step that the variable SKIPPED_STEP names. Only the tests link this.

#include "guest/reset_steps.hpp"

#include <cstdlib>

namespace cofferdam::guest {

bool step_enabled(std::string_view name) {
    const char* skipped = std::getenv("SKIPPED_STEP");
    return skipped == nullptr || name != skipped;
}

} // namespace cofferdam::guest
