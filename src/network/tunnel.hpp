#pragma once

#include "base/async.hpp"
#include "network/routes.hpp"
#include "protocol/tunnel.hpp"

#include <cofferdam/options.hpp>

#include <map>

namespace cofferdam {
class guest_connection;
} // namespace cofferdam

namespace cofferdam::network {

struct exchange_context;

/// What all tunnels of one runner share, such as the trusted certificates.
struct shared_state;
std::shared_ptr<shared_state> make_shared_state();

/// Configures a `tunnel`.
struct tunnel_config {
    request::networking allowed;
    network_options limits;
    std::shared_ptr<shared_state> shared;
    /// Awaited for each refusal that `take_refusals` will return, before the command is told. It must not throw.
    std::function<awaitable<void>(std::string reason)> on_refusal;
};

/// The host's end of protocol/tunnel.hpp, for one run or one sandbox. Destroying it closes every connection.
///
/// Thread safety: call only on the strand.
class tunnel {
public:
    /// Throws `std::invalid_argument` if `config.allowed` is not valid.
    tunnel(executor strand, std::shared_ptr<guest_connection> guest, tunnel_config config);
    tunnel(const tunnel&) = delete;
    tunnel& operator=(const tunnel&) = delete;
    ~tunnel();

    /// Returns the environment variables that tell programs about the bridge and the proxy.
    [[nodiscard]] std::map<std::string, std::string> variables() const;

    /// Makes the API bridge accept `token` until it expires, or until its last owner releases it.
    void admit(const std::shared_ptr<const std::string>& token, clock::time_point expires);

    /// Returns the reasons for the refusals since the last call. Each is listed once, and their number is bounded.
    std::vector<std::string> take_refusals();

private:
    struct state;

    // These return false if the guest has broken the protocol.
    bool on_frame(const protocol::frame& frame);
    bool open_connection(std::uint64_t id, protocol::service service);

    /// At the connection limit, aborts the oldest half-closed connection, whose client has probably given up.
    void evict_if_full();

    executor strand_;
    std::shared_ptr<guest_connection> guest_;
    std::shared_ptr<state> state_;
    std::shared_ptr<const exchange_context> context_;
};

} // namespace cofferdam::network
