#pragma once

// Checks a runner's options, and works out the limits that they leave to defaults.

#include "pool/pool.hpp"
#include "scheduler/admission.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam::detail {

/// Returns the options with their defaults filled in. Throws `std::invalid_argument`.
options check_options(options config);

admission make_admission(const admission_options& config);
pool::limits make_pool_limits(const options& config, const admission::limits& admitted);

} // namespace cofferdam::detail
