#include "engine/engine.hpp"

namespace cofferdam {

start_failure engine::explain_failed_start(const container_spec& /*spec*/, const std::string& message) const {
    return {start_fault::other,
            {errc::start_failed, "the container did not start: " + (message.empty() ? "no reason given" : message)}};
}

awaitable<void> engine::install_guest(std::string /*image*/, clock::time_point /*missing_at*/) {
    co_return;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): overrides are coroutines.
awaitable<std::string> engine::create_network(std::string /*name*/, bool /*connects_peers*/) {
    throw failure{errc::invalid_request, "only a Docker engine has networks"};
}

} // namespace cofferdam
