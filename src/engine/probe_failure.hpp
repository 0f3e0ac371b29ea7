#pragma once

#include "base/failure.hpp"

#include <chrono>

namespace cofferdam {

/// Why a probe has failed.
enum class probe_fault {
    absent,    ///< The client or the socket is missing, or nothing listens at the engine's address.
    forbidden, ///< This user may not use the client or the socket.
    slow,      ///< Something is at the engine's address, and has not answered in time.
    other,     ///< Anything else, which proves neither that there is an engine nor that there is none.
};

/// Returns the fault that an exception's type or error code shows. The text of a client is for its engine to read.
probe_fault fault_of(const std::exception& thrown);

/// Returns the message for `probe_fault::slow`.
std::string describe_slow_probe(const std::exception& thrown, std::chrono::milliseconds timeout);

/// The failure of `engine::probe`. Its code is `errc::engine_unavailable`.
class probe_failure : public failure {
public:
    probe_failure(probe_fault fault, const std::string& message)
        : failure(errc::engine_unavailable, message), fault_(fault) {}

    [[nodiscard]] probe_fault fault() const { return fault_; }

private:
    probe_fault fault_;
};

} // namespace cofferdam
