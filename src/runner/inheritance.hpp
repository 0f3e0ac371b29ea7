#pragma once

#include <cofferdam/request.hpp>

namespace cofferdam {

/// Completes the settings of a request in a sandbox: what it leaves at its default comes from the sandbox's template
/// request. Throws `errc::invalid_request` if it asks for another container than either form of the template does.
void inherit(request::settings& settings, const request::settings& resolved_template,
             const request::settings& original_template);

} // namespace cofferdam
