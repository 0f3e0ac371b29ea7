#pragma once

// Hosts, ports and addresses, and which of them an allow-list lets a command reach. Nothing here does any I/O.

#include <boost/asio/ip/address.hpp>

#include <optional>
#include <string>
#include <vector>

namespace cofferdam::network {

using boost::asio::ip::address;

/// A host name or an IP address, with an optional port.
struct endpoint {
    /// A name in lower case with no trailing dot, or an address in canonical form with no brackets.
    std::string host;
    std::uint16_t port = 0; ///< 0 if no port was specified.

    /// Returns the endpoint as a URL would spell it.
    [[nodiscard]] std::string text() const;
    /// Returns the host as an address, or nothing if it is a name.
    [[nodiscard]] std::optional<address> literal_address() const;
};

/// Parses HOST[:PORT], where an IPv6 address must be in brackets.
std::optional<endpoint> parse_endpoint(std::string_view text);

/// The parts of an HTTP or HTTPS URL.
struct url {
    bool secure = false;
    endpoint server;            ///< Its port is the scheme's default if the URL has none.
    std::string authority;      ///< The value for the Host header.
    std::string path_and_query; ///< Begins with a slash or a question mark, unless it is empty.
};

/// Parses an http or https URL. One with a user name is rejected.
std::optional<url> parse_url(std::string_view text);

/// Returns false for loopback, private, link-local, shared, multicast and reserved addresses, and for the IPv6 forms of
/// such IPv4 addresses.
bool is_public(const address& ip_address);

/// The hosts that a command may reach through the proxy.
class allow_list {
public:
    /// Throws `std::invalid_argument` for an entry that is not HOST[:PORT] or *.DOMAIN[:PORT].
    explicit allow_list(const std::vector<std::string>& entries);

    /// Returns whether an entry matches `server`. An entry with no port matches the ports 80 and 443.
    [[nodiscard]] bool allows(const endpoint& server) const;
    /// Checks an address that a listed name resolved to. The address must be public, or be listed itself.
    [[nodiscard]] bool may_connect(const address& ip_address, std::uint16_t port) const;
    /// Returns whether `host` is listed with any port.
    [[nodiscard]] bool mentions(std::string_view host) const;

private:
    std::vector<endpoint> entries_; ///< The host of a *.DOMAIN pattern is stored as ".DOMAIN".
};

} // namespace cofferdam::network
