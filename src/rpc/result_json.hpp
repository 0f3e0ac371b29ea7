#pragma once

#include "rpc/message.hpp"

#include <cofferdam/error.hpp>
#include <cofferdam/result.hpp>

namespace cofferdam::rpc {

/// Returns a result as a JSON object. `id` must be JSON already, or empty to omit the field.
message result_message(result outcome, std::string_view id, error_code error = {});

/// Returns a sync report as a JSON object.
std::string sync_to_json(const sync_report& report);

} // namespace cofferdam::rpc
