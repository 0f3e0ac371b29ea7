#pragma once

// Hosts, ports and addresses, and which of them an allow-list lets a command reach. Nothing here does any I/O.

#include <boost/asio/ip/address.hpp>

#include <optional>
#include <string>
#include <vector>

namespace cofferdam::network {

using boost::asio::ip::address;

struct place {
    std::string host;       ///< In lower case, with no dot at its end; an address in its usual form, without brackets.
    std::uint16_t port = 0; ///< 0 if none was given.

    /// As in a URL.
    [[nodiscard]] std::string text() const;
    [[nodiscard]] std::optional<address> literal() const;
};

/// HOST[:PORT], with brackets around an IPv6 address.
std::optional<place> parse_place(std::string_view text);

struct url {
    bool secure = false;
    place where;           ///< It has a port.
    std::string authority; ///< For the Host header.
    std::string rest;      ///< From the slash or the question mark on, if there is one.
};

/// Of http or https, with no user name.
std::optional<url> parse_url(std::string_view text);

/// Not loopback, private, link-local, shared, multicast or reserved; nor an IPv6 form of such an IPv4 address.
bool is_public(const address& where);

class allow_list {
public:
    /// Throws `std::invalid_argument` for an entry that is not HOST[:PORT] or *.DOMAIN[:PORT].
    explicit allow_list(const std::vector<std::string>& entries);

    /// An entry with no port is for 80 and 443.
    [[nodiscard]] bool has(const place& wanted) const;
    /// Of an address that a listed name has: it must be public, or be listed itself.
    [[nodiscard]] bool may_connect(const address& where, std::uint16_t port) const;
    /// On any port.
    [[nodiscard]] bool mentions(std::string_view host) const;

private:
    std::vector<place> entries_; ///< A pattern's host begins with its dot.
};

} // namespace cofferdam::network
