#include "engine/probe_failure.hpp"

#include "base/text.hpp"

#include <system_error>

namespace cofferdam {

probe_fault fault_of(const std::exception& thrown) {
    const auto* system_error = dynamic_cast<const std::system_error*>(&thrown);
    const auto code = system_error != nullptr ? system_error->code() : std::error_code{};
    if (code == std::errc::no_such_file_or_directory || code == std::errc::not_a_directory ||
        code == std::errc::connection_refused) {
        return probe_fault::absent;
    }
    if (code == std::errc::permission_denied) {
        return probe_fault::forbidden;
    }
    return dynamic_cast<const no_answer_in_time*>(&thrown) != nullptr ? probe_fault::slow : probe_fault::other;
}

std::string describe_slow_probe(const std::exception& thrown, std::chrono::milliseconds timeout) {
    return "the probe of the engine timed out after " + to_text(timeout) + ": " + thrown.what() +
           " (It may be starting or busy. Try again, or allow longer with --probe-timeout or options::probe_timeout.)";
}

} // namespace cofferdam
