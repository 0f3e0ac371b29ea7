#include "engine/engine.hpp"

#include <boost/system/system_error.hpp>

#include <system_error>

namespace cofferdam {
namespace {

bool is_descriptor_shortage(const std::exception& thrown) {
    std::error_code code;
    if (const auto* standard_error = dynamic_cast<const std::system_error*>(&thrown)) {
        code = standard_error->code();
    } else if (const auto* asio_error = dynamic_cast<const boost::system::system_error*>(&thrown)) {
        code = asio_error->code();
    }
    return code == std::errc::too_many_files_open || code == std::errc::too_many_files_open_in_system;
}

} // namespace

start_failure engine::explain_failed_start(const container_spec& /*spec*/, const std::string& message) const {
    return {start_fault::other,
            {errc::start_failed, "the container did not start: " + (message.empty() ? "no reason given" : message)}};
}

awaitable<void> engine::install_guest(std::string /*image*/, clock::time_point /*missing_at*/) {
    co_return;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): overrides are coroutines.
awaitable<std::string> engine::create_network(std::string /*name*/) {
    throw failure{errc::invalid_request, "only a Docker engine has networks"};
}

probe_failure::probe_failure(const std::exception& cause, const std::string& message)
    : failure(errc::engine_unavailable, message), out_of_descriptors_(is_descriptor_shortage(cause)) {}

} // namespace cofferdam
