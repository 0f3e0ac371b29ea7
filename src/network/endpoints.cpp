#include "network/endpoints.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <charconv>

namespace cofferdam::network {
namespace {

namespace ip = boost::asio::ip;

std::string ascii_lower(std::string_view text) {
    std::string lower{text};
    for (char& c : lower) {
        c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
    return lower;
}

/// Returns whether `host` is a host name. Resolvers take a last label such as "1" or "0x7f" for part of an address.
bool is_host_name(std::string_view host) {
    const auto last = host.substr(host.rfind('.') + 1);
    return host.size() <= 253 &&
           host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos &&
           !host.starts_with('.') && !contains(host, "..") && !last.starts_with("0x") &&
           last.find_first_not_of("0123456789") != std::string::npos;
}

bool is_public_v4(std::uint32_t bits) {
    const auto in_subnet = [&](std::uint32_t first, std::uint32_t second, unsigned length) {
        return bits >> (32 - length) == ((first << 24U) | (second << 16U)) >> (32 - length);
    };
    return !(in_subnet(0, 0, 8) || in_subnet(10, 0, 8) || in_subnet(100, 64, 10) || in_subnet(127, 0, 8) ||
             in_subnet(169, 254, 16) || in_subnet(172, 16, 12) || in_subnet(192, 0, 24) || in_subnet(192, 168, 16) ||
             in_subnet(198, 18, 15) || in_subnet(224, 0, 3));
}

} // namespace

std::string endpoint::text() const {
    return (contains(host, ":") ? '[' + host + ']' : host) + (port != 0 ? ':' + std::to_string(port) : "");
}

std::optional<address> endpoint::literal_address() const {
    boost::system::error_code error;
    const auto parsed = ip::make_address(host, error);
    return error ? std::nullopt : std::optional{parsed};
}

std::optional<endpoint> parse_endpoint(std::string_view text) {
    endpoint parsed;
    if (const auto colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
        const auto* last = text.data() + text.size();
        if (const auto [end, error] = std::from_chars(text.data() + colon + 1, last, parsed.port);
            error != std::errc{} || end != last || parsed.port == 0) {
            return std::nullopt;
        }
        text = text.substr(0, colon);
    }
    const bool bracketed = text.starts_with('[') && text.ends_with(']');
    parsed.host = ascii_lower(bracketed ? text.substr(1, text.size() - 2)
                                        : text.substr(0, text.size() - (text.ends_with('.') ? 1 : 0)));
    if (parsed.host.find_first_not_of("0123456789abcdef:.") == std::string::npos) {
        if (const auto literal = parsed.literal_address(); literal && literal->is_v6() == bracketed) {
            parsed.host = literal->to_string();
            return parsed;
        }
    }
    return !bracketed && is_host_name(parsed.host) ? std::optional{parsed} : std::nullopt;
}

std::optional<url> parse_url(std::string_view text) {
    const auto scheme = ascii_lower(text.substr(0, text.substr(0, 8).find("://")).substr(0, 8));
    const auto is_plain = [](unsigned char c) { return c > ' ' && c != 0x7f && c != '#'; };
    if ((scheme != "http" && scheme != "https") || scheme.size() == text.size() ||
        !std::ranges::all_of(text, is_plain)) {
        return std::nullopt;
    }
    text.remove_prefix(scheme.size() + 3);
    const auto end = std::min(text.find_first_of("/?"), text.size());
    const auto server = parse_endpoint(text.substr(0, end));
    if (!server) {
        return std::nullopt;
    }
    url parsed{scheme == "https", *server, server->text(), std::string{text.substr(end)}};
    if (server->port == 0) {
        parsed.server.port = parsed.secure ? 443 : 80;
    }
    return parsed;
}

bool is_public(const address& ip_address) {
    if (ip_address.is_v4()) {
        return is_public_v4(ip_address.to_v4().to_uint());
    }
    const auto bytes = ip_address.to_v6().to_bytes();
    const auto word_at = [&](std::size_t offset) {
        return ip::address_v4{{bytes[offset], bytes[offset + 1], bytes[offset + 2], bytes[offset + 3]}}.to_uint();
    };
    const bool is_nat64 = word_at(0) == 0x0064ff9b && word_at(4) == 0 && word_at(8) == 0;
    if (ip_address.to_v6().is_v4_mapped() || is_nat64) {
        return is_public_v4(word_at(12));
    }
    // Global unicast addresses are public, except for Teredo and 6to4, which lead to IPv4 addresses.
    return word_at(0) >> 29U == 1 && word_at(0) != 0x20010000 && word_at(0) >> 16U != 0x2002;
}

allow_list::allow_list(const std::vector<std::string>& entries) {
    for (const std::string_view entry : entries) {
        const bool is_pattern = entry.starts_with("*.");
        auto parsed = parse_endpoint(entry.substr(is_pattern ? 2 : 0));
        if (!parsed || (is_pattern && parsed->literal_address())) {
            throw std::invalid_argument{"the allowed host " + quote(entry) +
                                        " must be HOST[:PORT] or *.DOMAIN[:PORT], with an IPv6 address in brackets"};
        }
        parsed->host.insert(0, is_pattern ? "." : "");
        entries_.push_back(*std::move(parsed));
    }
}

bool allow_list::allows(const endpoint& server) const {
    return std::ranges::any_of(entries_, [&](const endpoint& entry) {
        return (entry.host.starts_with('.') ? server.host.ends_with(entry.host) : server.host == entry.host) &&
               (entry.port == 0 ? server.port == 80 || server.port == 443 : server.port == entry.port);
    });
}

bool allow_list::may_connect(const address& ip_address, std::uint16_t port) const {
    return is_public(ip_address) || allows({ip_address.to_string(), port});
}

bool allow_list::mentions(std::string_view host) const {
    return std::ranges::count(entries_, host, &endpoint::host) != 0;
}

} // namespace cofferdam::network
