#pragma once

#include "engine/image_store.hpp"

namespace cofferdam {

/// Runs a program that pulls or saves an image. Only such a program knows the user's credentials and their helpers.
///
/// If it fails, this throws `on_failure` with the program's reason added. It is stopped if `op` is cancelled.
awaitable<void> run_image_transfer(operation& op, std::vector<std::string> argv, std::chrono::milliseconds timeout,
                                   line_handler on_progress, failure on_failure);

/// Returns the beginning of the error for a pull that has failed.
failure not_pulled(const std::string& name);

} // namespace cofferdam
