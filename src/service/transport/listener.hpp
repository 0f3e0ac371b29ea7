#pragma once

#include "base/async.hpp"

#include <string>
#include <vector>

namespace cofferdam::service {

struct state;

struct listener_options {
    std::string address; ///< HOST:PORT.
    std::string certificate_file;
    std::string private_key_file;
    bool behind_proxy = false;
    std::vector<std::string> peers; ///< Each is HOST:PORT.
    std::string advertised;         ///< IP:PORT, if the peers know this replica by another address than `address`.
    std::size_t max_connections = 10'000;
    std::chrono::milliseconds drain_delay{0};
    std::chrono::milliseconds drain_timeout = std::chrono::seconds{30};
};

/// Accepts a service's connections, and ends them when their key is revoked or the service stops.
class listener {
public:
    /// Begins to listen. Throws if it cannot, or if that would not be safe.
    listener(const executor& loop, listener_options options);
    listener(const listener&) = delete;
    listener& operator=(const listener&) = delete;
    ~listener();

    [[nodiscard]] std::string url() const;
    /// Returns the value for `configuration::replica`.
    [[nodiscard]] std::string replica() const;

    /// Serves until `drain` or `stop` has been called, and every connection has ended.
    awaitable<void> serve(state& shared);
    /// Lets the calls in progress end, within the options' times.
    void drain();
    /// Cancels them.
    void stop();

private:
    struct impl;
    std::unique_ptr<impl> impl_;
};

} // namespace cofferdam::service
