#include "rpc/trust.hpp"

#include "network/endpoints.hpp"
#include "posix/files.hpp"
#include "posix/paths.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>

namespace cofferdam::rpc {
namespace {

constexpr std::size_t max_untrusted_collected = 16;

using text_list = std::vector<std::string>;
using coverage = bool (*)(std::string_view asked, std::string_view allowed);

bool all_covered(const text_list& asked, const text_list& allowed, coverage covers) {
    return std::ranges::all_of(asked, [&](const std::string& item) {
        return std::ranges::any_of(allowed, [&](const std::string& entry) { return covers(item, entry); });
    });
}

/// Compares two lists of the kind that allows everything when it is empty.
bool within_restriction(const text_list& asked, const text_list& allowed, coverage covers) {
    return allowed.empty() || (!asked.empty() && all_covered(asked, allowed, covers));
}

} // namespace

std::invalid_argument needs_trust(std::string_view field_name) {
    return std::invalid_argument{std::string{field_name} +
                                 " asks for more than the command line's options allow, which needs --trust-requests"};
}

bool within_api_methods(const text_list& asked, const text_list& allowed) {
    return within_restriction(asked, allowed, [](std::string_view method, std::string_view entry) {
        return boost::algorithm::iequals(method, entry, std::locale::classic());
    });
}

bool within_api_paths(const text_list& asked, const text_list& allowed) {
    // The library rejects a prefix with a dot segment, so a prefix that begins with an entry lies below it.
    return within_restriction(asked, allowed, [](std::string_view prefix, std::string_view entry) {
        return within(prefix, entry.substr(0, entry.find_last_not_of('/') + 1));
    });
}

bool within_hosts(const text_list& asked, const text_list& allowed) {
    const network::allow_list hosts{allowed};
    return std::ranges::all_of(asked, [&](std::string_view entry) {
        const bool is_pattern = entry.starts_with("*.");
        const auto server = network::parse_endpoint(entry.substr(is_pattern ? 2 : 0));
        // A pattern is tried as the host ".DOMAIN", which only a pattern for that domain or one above it matches.
        const auto allows = [&](std::uint16_t port) {
            return hosts.allows({(is_pattern ? "." : "") + server->host, port});
        };
        return server && (server->port == 0 ? allows(80) && allows(443) : allows(server->port));
    });
}

bool within_scopes(const text_list& asked, const text_list& allowed) {
    return all_covered(asked, allowed, [](std::string_view scope, std::string_view entry) { return scope == entry; });
}

bool within_isolation(isolation asked, isolation allowed) {
    return asked == allowed || asked == isolation::fresh || allowed == isolation::reuse;
}

bool within_tenant(const std::string& asked, const std::string& allowed) {
    return allowed.empty() || asked == allowed;
}

bool within_workspace(const std::optional<std::filesystem::path>& asked,
                      const std::optional<std::filesystem::path>& allowed) {
    return !asked || (allowed && is_inside(*asked, *allowed));
}

bool few_collected(const text_list& asked, const text_list& allowed) {
    return asked.size() <= std::max(allowed.size(), max_untrusted_collected);
}

bool within_api_headers(const request::settings& asked, const request::settings& allowed) {
    return std::ranges::includes(allowed.network.api_headers, asked.network.api_headers);
}

bool within_writable_root(const request::settings& asked, const request::settings& allowed) {
    return !asked.writable_root || allowed.has_writable_root();
}

bool within_as_built(const request::settings& asked, const request::settings& allowed) {
    // Unless a user is named, turning `as_built` off changes the image's user for the default one.
    return asked.as_built == allowed.as_built || (!asked.as_built && !asked.user.empty());
}

} // namespace cofferdam::rpc
