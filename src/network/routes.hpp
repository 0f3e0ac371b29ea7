#pragma once

// Decides what happens to a command's request to the API bridge or the proxy. Nothing here does any I/O.

#include "network/endpoints.hpp"

#include <cofferdam/request.hpp>

#include <functional>

namespace cofferdam::network {

/// An HTTP error that the command gets in place of the server's response. It is thrown as an exception.
struct refusal {
    unsigned status;
    std::string reason;
};

/// Where an allowed request goes, and how it is changed on the way.
struct route {
    endpoint server;
    bool secure = false;    ///< Whether the host speaks TLS to the server.
    bool raw = false;       ///< Whether this is a CONNECT, after which bytes pass through unchanged.
    bool via_proxy = false; ///< Whether the command named the server, whose addresses must then pass the allow-list.
    std::string target = {};
    /// Header fields that replace the command's. An empty value only removes the field, and a name that ends in a dash
    /// stands for all names with that prefix.
    std::vector<std::pair<std::string, std::string>> fields = {};
};

/// Returns whether a bearer token is valid.
using token_check = std::function<bool(std::string_view token)>;

/// The validated network settings of a request, which route each HTTP request that its command makes.
class routes {
public:
    /// Throws `std::invalid_argument` if the settings are not valid.
    explicit routes(request::networking settings);

    /// Routes a request to the API bridge, or throws `refusal`.
    [[nodiscard]] route to_api(std::string_view method, std::string_view target, std::string_view authorization,
                               const token_check& is_valid_token) const;
    /// Routes a request to the proxy, or throws `refusal`.
    [[nodiscard]] route by_proxy(std::string_view method, std::string_view target) const;

    /// Rewrites a Location header that points into the API, so that the command can follow it through the bridge.
    [[nodiscard]] std::string rewrite_location(std::string_view location) const;

    [[nodiscard]] const allow_list& hosts() const { return hosts_; }

    /// Returns the environment variables that tell programs about the bridge and the proxy.
    [[nodiscard]] std::map<std::string, std::string> variables() const;

private:
    void check_path(std::string_view path) const;

    request::networking settings_;
    allow_list hosts_;
    std::optional<url> api_;
};

} // namespace cofferdam::network
