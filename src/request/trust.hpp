#pragma once

// The rules for a request that is not trusted. Each holds if the value that the request asks for lets a command reach
// no more than the value that the program's options give.

#include "request/setting.hpp"

#include <stdexcept>

namespace cofferdam::trust {

extern const comparison any, never, same, none_or_same, true_or_same, false_or_same, at_most;
// Each of these is for one setting.
extern const comparison tenant, isolation, as_built, workspace, workspace_name, few_files;
extern const comparison api_methods, api_paths, api_headers, hosts, scopes;

/// Returns the error for a field that only a trusted request may set as it does.
std::invalid_argument needed_for(std::string_view field);

/// Throws that error if `asked` sets something that goes beyond `options`.
void require_within(const request::settings& asked, const request::settings& options);

} // namespace cofferdam::trust
