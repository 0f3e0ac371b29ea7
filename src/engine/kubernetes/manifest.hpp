#pragma once

// Translates a container spec into Kubernetes manifests. Nothing here does any I/O.

#include "engine/owner.hpp"
#include "engine/spec.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// The name of the pod's container that runs the guest and the commands.
inline constexpr std::string_view sandbox_container_name = "sandbox";

/// The name of the NetworkPolicy in `deny_all_manifest`.
inline constexpr std::string_view deny_all_name = "cofferdam-deny-all";

/// Returns how long a pod may be used. Its `activeDeadlineSeconds` is this plus a margin for closing it.
std::chrono::seconds max_pod_age(const options& config);

/// Returns whether the guest enforces the pids limit. It does so with a limit per user, so the pod needs a user id
/// that no other pod has.
bool guest_limits_pids(const container_spec& spec, const kubernetes_options& cluster);

/// Returns whether the guest confines commands to the loopback interface, in case the cluster ignores NetworkPolicies.
bool guest_limits_network(const kubernetes_options& cluster);

/// Returns the JSON of the pod.
std::string pod_manifest(const container_spec& spec, const container_identity& identity, const options& config);

/// Returns the JSON of the NetworkPolicy that denies all traffic to and from the library's pods.
/// Its `spec` is written as the API server stores it, so that the two can be compared.
std::string deny_all_manifest();

} // namespace cofferdam
