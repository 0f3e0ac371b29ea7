#pragma once

#include <cofferdam/error.hpp>
#include <cofferdam/result.hpp>

namespace cofferdam::cli {

/// One line, with its newline. `id` is JSON already; if it is empty the field is left out.
std::string result_to_json(const result& outcome, std::string_view id, error_code error = {});

std::string sync_to_json(const sync_report& report);

} // namespace cofferdam::cli
