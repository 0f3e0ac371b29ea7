#include "guest/reset_steps.hpp"

namespace cofferdam::guest {

bool step_enabled(std::string_view /*name*/) {
    return true;
}

} // namespace cofferdam::guest
