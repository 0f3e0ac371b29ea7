#pragma once

// Carries the folders that a container's root file system does not hold, such as /tmp, into a fork or a snapshot. To
// the host they are only bytes. Each function throws `failure`.

#include "connection/channel.hpp"
#include "connection/job_spec.hpp"
#include "engine/spec.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// Returns every writable mount of the container, except for those within `left_out`, if that is set.
awaitable<std::string> save_mounts(channel& link, job_context context, const options& config, std::string left_out);
/// Gives a new container what `save_mounts` has returned for one with the same mounts.
awaitable<void> restore_mounts(channel& link, job_context context, std::string_view saved);

/// Returns the home folder without the workspace, as the content of a snapshot's `saved_home_file`. That is
/// empty for an empty folder.
awaitable<std::string> save_home(channel& link, job_context context, const options& config, std::string workspace);
/// Fills the home folder from the image's `saved_home_file`, but not the workspace or a mount of `spec`.
awaitable<void> restore_home(channel& link, job_context context, const container_spec& spec);

} // namespace cofferdam
