#pragma once

// What becomes of a command's request to the bridge or the proxy. Nothing here does any I/O.

#include "network/endpoints.hpp"

#include <cofferdam/request.hpp>

#include <functional>

namespace cofferdam::network {

/// The answer in place of the server's.
struct refusal {
    unsigned status;
    std::string reason;
};

struct route {
    place where;
    bool secure = false;
    bool raw = false;     ///< After CONNECT, bytes go through as they are.
    bool checked = false; ///< Each address must pass the allow-list.
    std::string target = {};
    /// These replace the command's, and an empty one drops it. A name that ends in a dash stands for all that begin so.
    std::vector<std::pair<std::string, std::string>> fields = {};
};

/// A request's network settings, read and checked. Functions that route throw `refusal`.
class routes {
public:
    /// Throws `std::invalid_argument`.
    explicit routes(request::networking asked);

    /// `is_good` tells whether a bearer token is.
    [[nodiscard]] route to_api(std::string_view method, std::string_view target, std::string_view authorization,
                               const std::function<bool(std::string_view)>& is_good) const;
    [[nodiscard]] route by_proxy(std::string_view method, std::string_view target) const;

    /// A Location of the API's, as the command can follow it.
    [[nodiscard]] std::string relocate(std::string_view location) const;

    [[nodiscard]] const allow_list& hosts() const { return hosts_; }

    /// What tells programs of the bridge and the proxy.
    [[nodiscard]] std::map<std::string, std::string> variables() const;

private:
    void check_path(std::string_view path) const;

    request::networking asked_;
    allow_list hosts_;
    std::optional<url> api_;
};

} // namespace cofferdam::network
