#include "network/routes.hpp"

#include "base/encoding.hpp"
#include "base/http_syntax.hpp"
#include "base/text.hpp"
#include "posix/paths.hpp"
#include "protocol/tunnel.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <charconv>

namespace cofferdam::network {
namespace {

bool equals_ignoring_case(std::string_view left, std::string_view right) {
    return boost::algorithm::iequals(left, right, std::locale::classic());
}

/// Returns whether every server reads the path as it is written. Such a path has no dot segment in any spelling, and
/// nothing that a server could turn into one by decoding twice, or by treating a backslash or a parameter specially.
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
        if (is_ascii_control(c) || c == '\\') {
            return false;
        }
        decoded += static_cast<char>(c);
    }
    for (auto dot = decoded.find("/."); dot != std::string::npos; dot = decoded.find("/.", dot + 1)) {
        if (const auto end = decoded.find_first_not_of(". ", dot + 1);
            end == std::string::npos || contains("/;?#", decoded.substr(end, 1))) {
            return false;
        }
    }
    return path.starts_with('/') && !repair_utf8(decoded);
}

std::string_view without_last_slash(std::string_view path) {
    return path.substr(0, path.find_last_not_of('/') + 1);
}

void require_setting(bool holds, const std::string& rule) {
    if (!holds) {
        throw std::invalid_argument{rule};
    }
}

std::string local_url(protocol::service service) {
    return "http://" + std::string{protocol::tunnel_address} + ':' + std::to_string(protocol::port_of(service));
}

} // namespace

routes::routes(request::networking settings) : settings_(std::move(settings)), hosts_(settings_.allowed_hosts) {
    if (settings_.api_bridge) {
        // The message omits the URL, because it may have been rejected for containing a password.
        api_ = parse_url(*settings_.api_bridge);
        require_setting(api_ && !contains(api_->path_and_query, "?"),
                        "the API bridge's URL must be http[s]://HOST[:PORT][/PATH]");
    }
    require_setting(api_ ||
                        (settings_.api_methods.empty() && settings_.api_paths.empty() && settings_.api_headers.empty()),
                    "methods, paths and headers for the API need an API bridge");
    for (const auto& method : settings_.api_methods) {
        require_setting(is_http_token(method), "the API method " + quote(method) + " is not one word");
    }
    for (const auto& path : settings_.api_paths) {
        require_setting(is_plain_path(path) && path.find_first_of("?# *") == std::string::npos,
                        "the API path " + quote(path) + " must be a plain prefix that begins with a slash");
    }
    for (const auto& [name, value] : settings_.api_headers) {
        require_setting(is_http_token(name), "the name of an API header is not one word");
        require_setting(std::ranges::none_of(value, is_ascii_control) && value.size() <= 16UL << 10U,
                        "the value of the API header " + quote(name) + " has a control character, or is over 16 KiB");
    }
    for (const auto& scope : settings_.token_scopes) {
        require_setting(!scope.empty() &&
                            std::ranges::all_of(scope, [](unsigned char c) { return c > ' ' && c < 0x7f; }),
                        "the scope " + quote(scope) + " must be one word of ASCII");
    }
}

void routes::check_path(std::string_view path) const {
    if (!path.starts_with('/')) {
        throw refusal{400, "the API bridge is no proxy: the request's target must be a path"};
    }
    if (settings_.api_paths.empty() && without_last_slash(api_->path_and_query).empty()) {
        return;
    }
    if (!is_plain_path(path)) {
        throw refusal{403, "the path " + quote(path.substr(0, 200)) +
                               " has a dot segment or an encoding that could hide one, or is not UTF-8"};
    }
    const auto contains_path = [&](const auto& prefix) { return within(path, without_last_slash(prefix)); };
    if (!settings_.api_paths.empty() && std::ranges::none_of(settings_.api_paths, contains_path)) {
        throw refusal{403,
                      "the path " + quote(path.substr(0, 200)) + " is not below one of " + join(settings_.api_paths)};
    }
}

route routes::to_api(std::string_view method, std::string_view target, std::string_view authorization,
                     const token_check& is_valid_token) const {
    const auto token = authorization.substr(authorization.rfind(' ') + 1);
    if (!api_ || !equals_ignoring_case(authorization.substr(0, 7), "Bearer ") || !is_valid_token(token)) {
        throw refusal{401, "the API needs the header 'Authorization: Bearer $COFFERDAM_API_TOKEN', with the token of a "
                           "command that is running here"};
    }
    // TRACE would show the command the headers that the host has added.
    const auto method_is = [&](std::string_view listed) { return equals_ignoring_case(listed, method); };
    if (method_is("CONNECT") || method_is("TRACE") || method_is("TRACK") ||
        (!settings_.api_methods.empty() && std::ranges::none_of(settings_.api_methods, method_is))) {
        throw refusal{403, "the method " + quote(method.substr(0, 20)) + " is not allowed for the API"};
    }
    check_path(target.substr(0, target.find('?')));

    route routed{.server = api_->server, .secure = api_->secure};
    routed.target = std::string{without_last_slash(api_->path_and_query)}.append(target);
    // These headers could make a server treat the request as a different one, or as coming from a local user.
    for (const char* name : {"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-URL",
                             "X-Rewrite-URL", "Forwarded", "X-Forwarded-", "X-Real-IP"}) {
        routed.fields.emplace_back(name, "");
    }
    routed.fields.emplace_back("Host", api_->authority);
    routed.fields.emplace_back("Authorization", "Bearer " + std::string{token});
    routed.fields.emplace_back("Cofferdam-Token", token);
    routed.fields.insert(routed.fields.end(), settings_.api_headers.begin(), settings_.api_headers.end());
    return routed;
}

std::string routes::rewrite_location(std::string_view location) const {
    const auto absolute = parse_url(location.substr(0, location.find('#')));
    auto path = location;
    if (absolute && absolute->secure == api_->secure && absolute->server.text() == api_->server.text()) {
        path.remove_prefix(std::min(location.find('#'), location.size()) - absolute->path_and_query.size());
    } else if (!location.starts_with('/') || location.starts_with("//")) {
        return std::string{location};
    }
    const auto base = without_last_slash(api_->path_and_query);
    if (!within(path.substr(0, path.find_first_of("?#")), base)) {
        return std::string{location};
    }
    path.remove_prefix(base.size());
    return local_url(protocol::service::api) + (path.starts_with('/') ? "" : "/") + std::string{path};
}

route routes::by_proxy(std::string_view method, std::string_view target) const {
    route routed{.server = {}, .raw = method == "CONNECT", .via_proxy = true};
    if (const auto server = routed.raw ? parse_endpoint(target) : std::nullopt; server && server->port != 0) {
        routed.server = *server;
    } else if (const auto absolute = routed.raw ? std::nullopt : parse_url(target); absolute) {
        routed.server = absolute->server;
        routed.secure = absolute->secure;
        routed.target = (absolute->path_and_query.starts_with('/') ? "" : "/") + absolute->path_and_query;
        routed.fields.emplace_back("Host", absolute->authority);
    } else {
        throw refusal{400, "the proxy takes CONNECT HOST:PORT, or a request with a whole URL and no user name in it"};
    }
    if (!hosts_.allows(routed.server)) {
        throw refusal{403, routed.server.text() + " is not on the allow-list" +
                               (hosts_.mentions(routed.server.host) ? " with that port" : "")};
    }
    return routed;
}

std::map<std::string, std::string> routes::variables() const {
    std::map<std::string, std::string> env;
    if (api_) {
        env["COFFERDAM_API_URL"] = local_url(protocol::service::api);
    }
    if (settings_.allowed_hosts.empty()) {
        return env;
    }
    // The command's own servers bypass the proxy, unless the allow-list uses their names for the host's servers.
    std::string no_proxy{protocol::tunnel_address};
    for (const char* host : {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}) {
        no_proxy += hosts_.mentions(host) ? "" : ',' + std::string{host};
    }
    no_proxy += settings_.name ? ",host.docker.internal" : "";
    env["no_proxy"] = env["NO_PROXY"] = no_proxy;
    env["http_proxy"] = env["https_proxy"] = env["HTTP_PROXY"] = env["HTTPS_PROXY"] =
        local_url(protocol::service::proxy);
    env["NODE_USE_ENV_PROXY"] = "1";
    return env;
}

} // namespace cofferdam::network
