#pragma once

#include "network/endpoints.hpp"
#include "service/transport/connection.hpp"

namespace cofferdam::service {

/// The other replicas of a service. A client can lead a connection only to an address that one of their names has.
class peers {
public:
    /// `tls` is null if the replicas have none.
    peers(std::vector<network::endpoint> names, asio::ip::tcp::endpoint own, asio::ssl::context* tls)
        : names_(std::move(names)), own_(std::move(own)), tls_(tls) {}

    /// Returns what the ids of this replica's sandboxes end with, which is empty if it has no peers.
    [[nodiscard]] std::string own_tag() const;

    /// Returns a connection to the replica with this tag, or null if there is none any more. Throws `failure`.
    [[nodiscard]] awaitable<std::unique_ptr<socket_stream>> connect_to(std::string tag) const;
    /// Makes a GET of each replica that is running, and returns the bodies. Throws `failure`.
    [[nodiscard]] awaitable<std::vector<std::string>> ask_all(std::string path, std::string secret) const;

private:
    [[nodiscard]] awaitable<std::set<asio::ip::tcp::endpoint>> find_others() const;
    [[nodiscard]] awaitable<std::unique_ptr<socket_stream>> connect(asio::ip::tcp::endpoint address) const;
    [[nodiscard]] awaitable<void> ask(asio::ip::tcp::endpoint address, const http_request& question,
                                      std::vector<std::string>& answers) const;

    std::vector<network::endpoint> names_;
    asio::ip::tcp::endpoint own_;
    asio::ssl::context* tls_;
};

/// Sends the request to `replica`, and then passes bytes both ways until either side closes.
awaitable<void> relay_to_replica(connection& link, http_request upgrade, socket_stream& replica);

} // namespace cofferdam::service
