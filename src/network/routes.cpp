#include "network/routes.hpp"

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "posix/paths.hpp"
#include "protocol/tunnel.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <charconv>

namespace cofferdam::network {
namespace {

bool same_word(std::string_view one, std::string_view other) {
    return boost::algorithm::iequals(one, other, std::locale::classic());
}

bool is_control(unsigned char c) {
    return c < ' ' || c == 0x7f;
}

bool is_http_token(std::string_view text) {
    return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
        return c > ' ' && c < 0x7f && !contains("\"(),/:;<=>?@[\\]{}", std::string(1, static_cast<char>(c)));
    });
}

/// Whether every server reads the path as it is written: no dot segments in any spelling, and nothing that decoding
/// once more, or treating a backslash or a parameter specially, could make into one.
bool is_plain_path(std::string_view path) {
    std::string decoded;
    for (std::size_t i = 0; i < path.size(); ++i) {
        auto c = static_cast<unsigned char>(path[i]);
        if (c == '%') {
            const auto digits = path.substr(i + 1, 2);
            if (std::from_chars(digits.data(), digits.data() + digits.size(), c, 16).ptr != path.data() + i + 3 ||
                c == '/' || c == '%') {
                return false;
            }
            i += 2;
        }
        if (is_control(c) || c == '\\') {
            return false;
        }
        decoded += static_cast<char>(c);
    }
    for (auto at = decoded.find("/."); at != std::string::npos; at = decoded.find("/.", at + 1)) {
        if (const auto end = decoded.find_first_not_of(". ", at + 1);
            end == std::string::npos || contains("/;?#", decoded.substr(end, 1))) {
            return false;
        }
    }
    return path.starts_with('/') && !repair_utf8(decoded);
}

std::string_view without_last_slash(std::string_view path) {
    return path.substr(0, path.find_last_not_of('/') + 1);
}

void require(bool holds, const std::string& rule) {
    if (!holds) {
        throw std::invalid_argument{rule};
    }
}

std::string local_url(protocol::service which) {
    return "http://" + std::string{protocol::tunnel_address} + ':' + std::to_string(protocol::port_of(which));
}

} // namespace

routes::routes(request::networking asked) : asked_(std::move(asked)), hosts_(asked_.allowed_hosts) {
    if (asked_.api_bridge) {
        // The URL is not shown, since a password in it is one reason to be here.
        api_ = parse_url(*asked_.api_bridge);
        require(api_ && !contains(api_->rest, "?"), "the API bridge's URL must be http[s]://HOST[:PORT][/PATH]");
    }
    require(api_ || (asked_.api_methods.empty() && asked_.api_paths.empty() && asked_.api_headers.empty()),
            "methods, paths and headers for the API need an API bridge");
    for (const auto& method : asked_.api_methods) {
        require(is_http_token(method), "the API method " + quote(method) + " is not one word");
    }
    for (const auto& path : asked_.api_paths) {
        require(is_plain_path(path) && path.find_first_of("?# *") == std::string::npos,
                "the API path " + quote(path) + " must be a plain prefix that begins with a slash");
    }
    for (const auto& [name, value] : asked_.api_headers) {
        require(is_http_token(name), "the name of an API header is not one word");
        require(std::ranges::none_of(value, is_control) && value.size() <= 16UL << 10U,
                "the value of the API header " + quote(name) + " has a control character, or is over 16 KiB");
    }
    for (const auto& scope : asked_.token_scopes) {
        require(!scope.empty() && std::ranges::all_of(scope, [](unsigned char c) { return c > ' ' && c < 0x7f; }),
                "the scope " + quote(scope) + " must be one word of ASCII");
    }
}

void routes::check_path(std::string_view path) const {
    if (!path.starts_with('/')) {
        throw refusal{400, "the API bridge is no proxy: the request's target must be a path"};
    }
    if (asked_.api_paths.empty() && without_last_slash(api_->rest).empty()) {
        return;
    }
    if (!is_plain_path(path)) {
        throw refusal{403, "the path " + quote(path.substr(0, 200)) +
                               " has a dot segment or an encoding that could hide one, or is not UTF-8"};
    }
    const auto leads_to_it = [&](const auto& prefix) { return within(path, without_last_slash(prefix)); };
    if (!asked_.api_paths.empty() && std::ranges::none_of(asked_.api_paths, leads_to_it)) {
        throw refusal{403, "the path " + quote(path.substr(0, 200)) + " is not below one of " + join(asked_.api_paths)};
    }
}

route routes::to_api(std::string_view method, std::string_view target, std::string_view authorization,
                     const std::function<bool(std::string_view)>& is_good) const {
    const auto token = authorization.substr(authorization.rfind(' ') + 1);
    if (!api_ || !same_word(authorization.substr(0, 7), "Bearer ") || !is_good(token)) {
        throw refusal{401, "the API needs the header 'Authorization: Bearer $COFFERDAM_API_TOKEN', with the token of a "
                           "command that is running here"};
    }
    // TRACE would show the command what the host has added.
    const auto is_it = [&](std::string_view listed) { return same_word(listed, method); };
    if (is_it("CONNECT") || is_it("TRACE") || is_it("TRACK") ||
        (!asked_.api_methods.empty() && std::ranges::none_of(asked_.api_methods, is_it))) {
        throw refusal{403, "the method " + quote(method.substr(0, 20)) + " is not allowed for the API"};
    }
    check_path(target.substr(0, target.find('?')));

    route way{.where = api_->where, .secure = api_->secure};
    way.target = std::string{without_last_slash(api_->rest)}.append(target);
    // With these a server might take the request for another than the one that was checked, or for a local user's.
    for (const char* name : {"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-URL",
                             "X-Rewrite-URL", "Forwarded", "X-Forwarded-", "X-Real-IP"}) {
        way.fields.emplace_back(name, "");
    }
    way.fields.emplace_back("Host", api_->authority);
    way.fields.emplace_back("Authorization", "Bearer " + std::string{token});
    way.fields.emplace_back("Cofferdam-Token", token);
    way.fields.insert(way.fields.end(), asked_.api_headers.begin(), asked_.api_headers.end());
    return way;
}

std::string routes::relocate(std::string_view location) const {
    const auto whole = parse_url(location.substr(0, location.find('#')));
    auto path = location;
    if (whole && whole->secure == api_->secure && whole->where.text() == api_->where.text()) {
        path.remove_prefix(std::min(location.find('#'), location.size()) - whole->rest.size());
    } else if (!location.starts_with('/') || location.starts_with("//")) {
        return std::string{location};
    }
    const auto base = without_last_slash(api_->rest);
    if (!within(path.substr(0, path.find_first_of("?#")), base)) {
        return std::string{location};
    }
    path.remove_prefix(base.size());
    return local_url(protocol::service::api) + (path.starts_with('/') ? "" : "/") + std::string{path};
}

route routes::by_proxy(std::string_view method, std::string_view target) const {
    route way{.where = {}, .raw = method == "CONNECT", .checked = true};
    if (const auto where = way.raw ? parse_place(target) : std::nullopt; where && where->port != 0) {
        way.where = *where;
    } else if (const auto whole = way.raw ? std::nullopt : parse_url(target); whole) {
        way.where = whole->where;
        way.secure = whole->secure;
        way.target = (whole->rest.starts_with('/') ? "" : "/") + whole->rest;
        way.fields.emplace_back("Host", whole->authority);
    } else {
        throw refusal{400, "the proxy takes CONNECT HOST:PORT, or a request with a whole URL and no user name in it"};
    }
    if (!hosts_.has(way.where)) {
        throw refusal{403, way.where.text() + " is not on the allow-list" +
                               (hosts_.mentions(way.where.host) ? " with that port" : "")};
    }
    return way;
}

std::map<std::string, std::string> routes::variables() const {
    std::map<std::string, std::string> all;
    if (api_) {
        all["COFFERDAM_API_URL"] = local_url(protocol::service::api);
    }
    if (asked_.allowed_hosts.empty()) {
        return all;
    }
    // The command's own servers stay within its reach, unless the list gives their names to the host's.
    std::string direct{protocol::tunnel_address};
    for (const char* host : {"localhost", "127.0.0.1", "::1"}) {
        direct += hosts_.mentions(host) ? "" : ',' + std::string{host};
    }
    direct += asked_.name ? ",host.docker.internal" : "";
    all["no_proxy"] = all["NO_PROXY"] = direct;
    all["http_proxy"] = all["https_proxy"] = all["HTTP_PROXY"] = all["HTTPS_PROXY"] =
        local_url(protocol::service::proxy);
    all["NODE_USE_ENV_PROXY"] = "1";
    return all;
}

} // namespace cofferdam::network
