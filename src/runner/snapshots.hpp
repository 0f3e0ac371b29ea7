#pragma once

// Saving a sandbox's root file system as an image, and removing such images. Each is the body of a `start_operation`.

#include "runner/sandbox_impl.hpp"

namespace cofferdam::detail {

awaitable<error_code> take_snapshot(operation& op, image_report& report, std::shared_ptr<sandbox_impl> sandbox,
                                    std::string image, std::string approval_token);

awaitable<error_code> remove_selected_snapshots(operation& op, snapshot_report& report,
                                                std::shared_ptr<runner_impl> runner, snapshot_filter filter);

} // namespace cofferdam::detail
