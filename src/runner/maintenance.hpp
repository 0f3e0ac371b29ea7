#pragma once

// The operations of a runner that run no command. Each is the body of a `start_operation`.

#include "runner/runner_impl.hpp"

namespace cofferdam::detail {

awaitable<error_code> probe_engine(operation& op, engine_info& info, std::shared_ptr<runner_impl> runner,
                                   probe_mode mode);

awaitable<error_code> prewarm_containers(operation& op, container_report& report, std::shared_ptr<runner_impl> runner,
                                         request template_request, std::size_t count);

/// Removes the containers of owners that have died, and the images that those had made for themselves.
awaitable<error_code> sweep_everything(operation& op, container_report& report, std::shared_ptr<runner_impl> runner);
/// Removes only the containers, while a runner's first run goes on. A failure is only logged.
awaitable<void> sweep_in_background(std::shared_ptr<runner_impl> runner);

awaitable<error_code> create_internal_network(operation& op, network_report& report,
                                              std::shared_ptr<runner_impl> runner, std::string name,
                                              bool connects_peers);

/// `op` is shared, because a shutdown can cancel the build.
awaitable<error_code> build_sandbox_image(shared_operation op, image_report& report,
                                          std::shared_ptr<runner_impl> runner, std::string name, std::string base);

awaitable<error_code> pull_named_image(operation& op, image_report& report, std::shared_ptr<runner_impl> runner,
                                       std::string name);

/// `op` is shared, because a shutdown can cancel the import.
awaitable<error_code> import_into_store(shared_operation op, image_report& report, std::shared_ptr<runner_impl> runner,
                                        image_source source);
awaitable<error_code> remove_named_image(operation& op, image_report& report, std::shared_ptr<runner_impl> runner,
                                         std::string name);

} // namespace cofferdam::detail
