#pragma once

// The files of docker/, which are compiled in so that an installed library or program needs no other file.

#include <string_view>

namespace cofferdam {

std::string_view sandbox_dockerfile();
/// The steps that follow those of `sandbox_dockerfile` in the image for data analysis.
std::string_view data_dockerfile();
std::string_view sandbox_build_script();
std::string_view guest_dockerfile();

} // namespace cofferdam
