#pragma once

#include "engine/kubernetes/api_client.hpp"

#include <functional>
#include <span>

namespace cofferdam {

/// The stdin and stdout of a pod's sandbox container, as a WebSocket to the API server.
///
/// `read`, `write` and `close_input` behave as those of `container` do.
class attachment {
public:
    /// Attaches to a running pod. Never throws: a failure shows as the end of the stream.
    static awaitable<std::shared_ptr<attachment>> open(api_client& api, std::string pod, clock::time_point deadline);

    virtual ~attachment() = default;

    virtual void read(std::span<char> buffer, std::function<void(std::size_t)> done) = 0;
    virtual void write(std::string_view bytes, std::function<void(bool)> done) = 0;
    virtual void close_input() = 0;
    /// Closes the connection, which ends the stream.
    virtual void close() = 0;

    /// Returns why the stream has ended. That is empty if the API server has said that the container ended it.
    [[nodiscard]] virtual std::string fault() const = 0;
    /// Returns whether the stream never began, or the API server has reported its failure.
    [[nodiscard]] virtual bool has_certainly_failed() const = 0;
    /// Returns the beginning of the container's stderr.
    [[nodiscard]] virtual const std::string& errors() const = 0;
};

} // namespace cofferdam
