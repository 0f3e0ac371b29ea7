#pragma once

#include "engine/engine.hpp"

namespace cofferdam {

std::shared_ptr<engine> make_kubernetes_engine(const executor& strand, const options& config);

} // namespace cofferdam
