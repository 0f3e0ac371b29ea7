#pragma once

#include "network/byte_stream.hpp"
#include "network/resolver.hpp"
#include "network/routes.hpp"

namespace cofferdam::network {

/// The system's trusted certificates, which are read when they are first needed.
class tls_roots;
std::shared_ptr<tls_roots> make_tls_roots();

/// The host's connection to a server.
class upstream final : public byte_stream {
public:
    /// `names` and `roots` must outlive this object.
    upstream(const executor& strand, const resolver& names, tls_roots& roots);
    upstream(const upstream&) = delete;
    upstream& operator=(const upstream&) = delete;
    ~upstream() override;

    /// Resolves the server's name once, and connects only to those of its addresses that have passed the allow-list.
    ///
    /// `timeout` covers the lookup and the connection attempts together, and applies again to the TLS handshake.
    /// Throws `refusal`, or `disconnected` after `close`.
    awaitable<void> connect(const route& routed, const allow_list& hosts, std::chrono::milliseconds timeout);

    awaitable<std::string> read() override;
    awaitable<void> write(std::string_view bytes) override;
    void end() override;
    /// Ends all pending operations, including a lookup, and makes later ones fail.
    void close();

private:
    awaitable<std::vector<address>> resolve(const route& routed, clock::time_point deadline);
    awaitable<void> start_tls(const endpoint& server, std::chrono::milliseconds timeout);

    struct sockets;

    const resolver& resolver_;
    tls_roots& roots_;
    std::unique_ptr<sockets> sockets_;
    bool closed_ = false;
    notifier closing_;
};

} // namespace cofferdam::network
