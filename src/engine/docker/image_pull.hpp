#pragma once

#include "engine/image_store.hpp"

namespace cofferdam {

/// Pulls the image `name` with `client`, which is the Docker or Podman program and its global options. Only the client
/// knows the user's credentials and credential helpers.
///
/// Throws `errc::pull_failed` with the client's reason. The client is stopped if `op` is cancelled.
awaitable<void> run_image_pull(operation& op, std::vector<std::string> client, std::string name,
                               std::chrono::milliseconds timeout, line_handler on_progress);

} // namespace cofferdam
