#pragma once

#include "base/async.hpp"

#include <string>
#include <string_view>

namespace cofferdam::network {

/// Thrown when either side of a connection has gone, or has broken HTTP so that no response can follow.
struct disconnected {};

/// One side of a relayed connection. One read and one write may be pending at a time, and both throw `disconnected`.
class byte_stream {
public:
    virtual ~byte_stream() = default;

    /// Returns the next bytes, or an empty string at the end of the stream.
    virtual awaitable<std::string> read() = 0;
    virtual awaitable<void> write(std::string_view bytes) = 0;
    /// Tells the peer that nothing more will be written.
    virtual void end() = 0;
};

} // namespace cofferdam::network
