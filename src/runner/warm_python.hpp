#pragma once

// Chooses the template interpreter for a Python request.

#include "base/clock.hpp"
#include "protocol/python_setup.hpp"

#include <cofferdam/request.hpp>

#include <map>

namespace cofferdam::detail {

/// Returns the command's Python source, or null if it is another kind of command.
const std::string* python_source_of(const request::command& command);

protocol::python_setup make_python_setup(const request::command& command, const request::settings& settings);

/// Returns what the guest is told of `stack_size`.
protocol::stack_limit stack_limit_of(const request::settings& settings);

/// Limits how many hash seeds and stack sizes get containers of their own. Starting a container for each of many values
/// would take far longer than starting Python cold.
class template_variants {
public:
    /// Returns `wanted`, or the same without those values if too many others have been in use lately.
    protocol::python_setup admit(protocol::python_setup wanted);

private:
    std::map<std::pair<std::vector<std::string>, protocol::stack_limit>, clock::time_point> last_used_;
};

} // namespace cofferdam::detail
