#pragma once

// Looks up the host folders of `request::mount`.

#include "base/async.hpp"
#include "engine/spec.hpp"

namespace cofferdam::detail {

/// Replaces each folder's path by its real one, which the policy gate is to see. Throws `errc::invalid_request`.
awaitable<void> resolve_mounts(request::settings& settings);

/// Returns the folders for `container_spec::mounts`, after `resolve_mounts`. Throws if a path has come to lead
/// elsewhere.
awaitable<std::map<std::string, host_folder>> identify_mounts(const request::settings& settings);

} // namespace cofferdam::detail
