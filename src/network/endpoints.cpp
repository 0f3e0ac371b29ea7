#include "network/endpoints.hpp"

#include "base/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <charconv>

namespace cofferdam::network {
namespace {

namespace ip = boost::asio::ip;

std::string lower(std::string_view text) {
    return boost::algorithm::to_lower_copy(std::string{text}, std::locale::classic());
}

/// Resolvers read a last label such as "1" or "0x7f" as part of an address.
bool is_name(std::string_view host) {
    const auto last = host.substr(host.rfind('.') + 1);
    return host.size() <= 253 &&
           host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos &&
           !host.starts_with('.') && !contains(host, "..") && !last.starts_with("0x") &&
           last.find_first_not_of("0123456789") != std::string::npos;
}

bool is_public_v4(std::uint32_t bits) {
    const auto in = [&](std::uint32_t first, std::uint32_t second, unsigned length) {
        return bits >> (32 - length) == ((first << 24U) | (second << 16U)) >> (32 - length);
    };
    return !(in(0, 0, 8) || in(10, 0, 8) || in(100, 64, 10) || in(127, 0, 8) || in(169, 254, 16) || in(172, 16, 12) ||
             in(192, 0, 24) || in(192, 168, 16) || in(198, 18, 15) || in(224, 0, 3));
}

} // namespace

std::string place::text() const {
    return (contains(host, ":") ? '[' + host + ']' : host) + (port != 0 ? ':' + std::to_string(port) : "");
}

std::optional<address> place::literal() const {
    boost::system::error_code error;
    const auto read = ip::make_address(host, error);
    return error ? std::nullopt : std::optional{read};
}

std::optional<place> parse_place(std::string_view text) {
    place found;
    if (const auto colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
        const auto* last = text.data() + text.size();
        if (const auto [end, error] = std::from_chars(text.data() + colon + 1, last, found.port);
            error != std::errc{} || end != last || found.port == 0) {
            return std::nullopt;
        }
        text = text.substr(0, colon);
    }
    const bool bracketed = text.starts_with('[') && text.ends_with(']');
    found.host = lower(bracketed ? text.substr(1, text.size() - 2)
                                 : text.substr(0, text.size() - (text.ends_with('.') ? 1 : 0)));
    if (found.host.find_first_not_of("0123456789abcdef:.") == std::string::npos) {
        if (const auto literal = found.literal(); literal && literal->is_v6() == bracketed) {
            found.host = literal->to_string();
            return found;
        }
    }
    return !bracketed && is_name(found.host) ? std::optional{found} : std::nullopt;
}

std::optional<url> parse_url(std::string_view text) {
    const auto scheme = lower(text.substr(0, text.substr(0, 8).find("://")).substr(0, 8));
    const auto is_plain = [](unsigned char c) { return c > ' ' && c != 0x7f && c != '#'; };
    if ((scheme != "http" && scheme != "https") || scheme.size() == text.size() ||
        !std::ranges::all_of(text, is_plain)) {
        return std::nullopt;
    }
    text.remove_prefix(scheme.size() + 3);
    const auto end = std::min(text.find_first_of("/?"), text.size());
    const auto where = parse_place(text.substr(0, end));
    if (!where) {
        return std::nullopt;
    }
    url found{scheme == "https", *where, where->text(), std::string{text.substr(end)}};
    if (where->port == 0) {
        found.where.port = found.secure ? 443 : 80;
    }
    return found;
}

bool is_public(const address& where) {
    if (where.is_v4()) {
        return is_public_v4(where.to_v4().to_uint());
    }
    const auto bytes = where.to_v6().to_bytes();
    const auto word = [&](std::size_t at) {
        return ip::address_v4{{bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]}}.to_uint();
    };
    const bool translated = word(0) == 0x0064ff9b && word(4) == 0 && word(8) == 0;
    if (where.to_v6().is_v4_mapped() || translated) {
        return is_public_v4(word(12));
    }
    // Global unicast, but for Teredo and 6to4, which lead to IPv4 addresses.
    return word(0) >> 29U == 1 && word(0) != 0x20010000 && word(0) >> 16U != 0x2002;
}

allow_list::allow_list(const std::vector<std::string>& entries) {
    for (const std::string_view entry : entries) {
        const bool is_pattern = entry.starts_with("*.");
        auto found = parse_place(entry.substr(is_pattern ? 2 : 0));
        if (!found || (is_pattern && found->literal())) {
            throw std::invalid_argument{"the allowed host " + quote(entry) +
                                        " must be HOST[:PORT] or *.DOMAIN[:PORT], with an IPv6 address in brackets"};
        }
        found->host.insert(0, is_pattern ? "." : "");
        entries_.push_back(*std::move(found));
    }
}

bool allow_list::has(const place& wanted) const {
    return std::ranges::any_of(entries_, [&](const place& entry) {
        return (entry.host.starts_with('.') ? wanted.host.ends_with(entry.host) : wanted.host == entry.host) &&
               (entry.port == 0 ? wanted.port == 80 || wanted.port == 443 : wanted.port == entry.port);
    });
}

bool allow_list::may_connect(const address& where, std::uint16_t port) const {
    return is_public(where) || has({where.to_string(), port});
}

bool allow_list::mentions(std::string_view host) const {
    return std::ranges::count(entries_, host, &place::host) != 0;
}

} // namespace cofferdam::network
