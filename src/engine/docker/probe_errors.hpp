#pragma once

#include "engine/probe_failure.hpp"

namespace cofferdam {

/// Returns why Docker or Podman has not answered a probe that threw `thrown` after `elapsed`, with the remedy.
probe_failure explain_docker_probe(const std::exception& thrown, std::chrono::milliseconds elapsed,
                                   std::chrono::milliseconds timeout);

} // namespace cofferdam
