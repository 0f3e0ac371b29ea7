#pragma once

#include "engine/engine.hpp"

namespace cofferdam {

/// Creates the engine that `config.engine` selects. It does no I/O until it is probed.
std::shared_ptr<engine> make_engine(const executor& strand, const options& config);

/// Creates the engine that runs commands directly on the host, with no isolation.
std::shared_ptr<engine> make_host_engine(const executor& strand, const options& config);

} // namespace cofferdam
