#pragma once

// How `kubectl` is called, and which context and namespace it would use.

#include "engine/child_process.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// Returns the call of `kubectl` with `arguments`, for the context in `cluster`.
program kubectl_command(const kubernetes_options& cluster, const std::vector<std::string>& arguments);

/// Returns `cluster` with the context and the namespace that `kubectl` takes by default, where it names none.
/// The context stays empty if there is no kubeconfig, as in a pod. Throws as `run_program` does.
awaitable<kubernetes_options> with_kubeconfig_defaults(kubernetes_options cluster, clock::time_point deadline);

} // namespace cofferdam
