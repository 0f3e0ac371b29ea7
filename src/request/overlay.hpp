#pragma once

#include "request/setting.hpp"

namespace cofferdam {

/// Returns `own`, with the settings that it has not set taken from `base`. Every template is applied by this function:
/// the program's options, a client's defaults, a tool's template and a sandbox's.
request overlay(const request& base, request own);

/// Returns a template that has the settings of `source` in these scopes.
request only(const request& source, std::initializer_list<setting_scope> scopes);

/// Returns a setting in which a command, which has been laid over a sandbox's template, asks for another container than
/// either form of that template has, or else null.
const setting* container_difference(const request::settings& asked, const request::settings& original_template,
                                    const request::settings& resolved_template);

} // namespace cofferdam
