#pragma once

// A container spec in Docker's two languages. Keep them in step.

#include "engine/owner.hpp"
#include "engine/spec.hpp"

namespace cofferdam {

enum class client_dialect { docker, podman };

/// What follows `docker run` or `docker create`.
std::vector<std::string> docker_arguments(const container_spec& spec, const container_identity& identity,
                                          client_dialect dialect = client_dialect::docker);

/// The body of `POST /containers/create`. With no network it skips Docker's set-up of one, which halves the start and
/// leaves /etc/hosts empty; so `hosts_file`, a path on the engine's machine, is mounted there unless it is empty.
std::string docker_create_body(const container_spec& spec, const container_identity& identity,
                               const std::string& hosts_file);

} // namespace cofferdam
