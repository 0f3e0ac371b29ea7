#pragma once

#include <string>
#include <vector>

namespace cofferdam::guest {

/// The main function of a process that does one operation of protocol/files.hpp, on its standard streams.
int serve_files(const std::vector<std::string>& argv, const std::string& cwd);

} // namespace cofferdam::guest
