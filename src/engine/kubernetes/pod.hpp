#pragma once

// A container spec in the language of Kubernetes, and what a pod's status means. Nothing here does any I/O.

#include "engine/engine.hpp"

namespace cofferdam {

inline constexpr std::string_view pod_container = "sandbox";

/// Whether the guest keeps the pids limit, for which the pod needs a user of its own.
bool limits_own_pids(const container_spec& spec, const kubernetes_options& cluster);

/// `own_user` is for `limits_own_pids`.
std::string pod_manifest(const container_spec& spec, const container_identity& identity, const options& settings,
                         std::uint32_t own_user);
std::string deny_all_manifest();

struct pod_state {
    bool running = false;
    std::string unscheduled;      ///< Why no node has taken it so far.
    std::optional<failure> fault; ///< It will not run, or runs no longer.
};

/// Reads the JSON of a pod.
pod_state read_pod(std::string_view text);

/// Of `kubectl create`, by its words.
failure pod_refusal(const std::string& words);

} // namespace cofferdam
