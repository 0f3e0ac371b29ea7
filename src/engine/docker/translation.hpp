#pragma once

// Translates a container spec into the client's flags and into the API's JSON. Keep the two in step.

#include "engine/docker/platform.hpp"
#include "engine/owner.hpp"
#include "engine/spec.hpp"

namespace cofferdam {

/// Returns the arguments that follow `docker run` or `docker create`.
std::vector<std::string> docker_arguments(const container_spec& spec, const container_identity& identity,
                                          client_dialect dialect = client_dialect::docker);

/// Returns the body of `POST /containers/create`.
///
/// For a container that has no network and brings its own /etc/hosts, the body skips Docker's network set-up. That
/// halves the start.
std::string docker_create_body(const container_spec& spec, const container_identity& identity,
                               client_dialect dialect = client_dialect::docker);

} // namespace cofferdam
