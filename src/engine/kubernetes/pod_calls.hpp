#pragma once

// What the engine asks of the API server, apart from the attach. Each `api` must outlive the call.

#include "engine/engine.hpp"
#include "engine/kubernetes/api_client.hpp"
#include "engine/kubernetes/pod_status.hpp"

namespace cofferdam {

/// Creates the NetworkPolicy of `deny_all_manifest`, or restores it if it differs. Throws a `failure`.
awaitable<void> apply_deny_all(api_client& api, clock::time_point deadline);

/// Creates a pod. Throws a `failure`.
awaitable<void> create_pod(api_client& api, std::string manifest, clock::time_point deadline);

/// Waits until a pod's sandbox container runs, and returns its status. Throws a `failure` if it will not run, if no
/// node has taken it by `schedule_deadline`, or at `deadline`.
awaitable<pod_status> await_running_pod(api_client& api, std::string name, clock::time_point schedule_deadline,
                                        clock::time_point deadline);

/// Returns the status of a pod, which is empty if the cluster does not answer. Never throws.
awaitable<pod_status> fetch_pod_status(api_client& api, std::string name, clock::time_point deadline);

/// Deletes a pod, and waits until it is gone. Never throws.
awaitable<container_exit> remove_pod(api_client& api, std::string name, clock::time_point deadline);

/// Deletes a pod's record at once, without waiting for its node. Never throws.
awaitable<void> discard_pod(api_client& api, std::string name, clock::time_point deadline);

/// Returns the namespace's pods that any process of this library has made.
awaitable<std::vector<listed_container>> list_pods(api_client& api, clock::time_point deadline);

} // namespace cofferdam
