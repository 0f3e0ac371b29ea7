#include "request/trust.hpp"

#include "network/endpoints.hpp"
#include "posix/files.hpp"
#include "posix/paths.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <cmath>

namespace cofferdam::trust {
namespace {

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

bool is_same_method(std::string_view method, std::string_view entry) {
    return boost::algorithm::iequals(method, entry, std::locale::classic());
}

/// The library rejects a prefix with a dot segment, so a prefix that begins with an entry lies below it.
bool is_below_path(std::string_view prefix, std::string_view entry) {
    return within(prefix, entry.substr(0, entry.find_last_not_of('/') + 1));
}

bool within_hosts(const setting& /*row*/, const request::settings& asked, const request::settings& allowed) {
    const network::allow_list list{allowed.network.allowed_hosts};
    return std::ranges::all_of(asked.network.allowed_hosts, [&](std::string_view entry) {
        const bool is_pattern = entry.starts_with("*.");
        const auto server = network::parse_endpoint(entry.substr(is_pattern ? 2 : 0));
        // A pattern is tried as the host ".DOMAIN", which only a pattern for that domain or one above it matches.
        const auto allows = [&](std::uint16_t port) {
            return list.allows({(is_pattern ? "." : "") + server->host, port});
        };
        return server && (server->port == 0 ? allows(80) && allows(443) : allows(server->port));
    });
}

bool within_limit(const setting& row, const request::settings& asked, const request::settings& allowed) {
    const auto limit_in = [&](const request::settings& in) {
        const auto shown = row.show(in);
        return std::holds_alternative<long double>(shown) ? std::get<long double>(shown) : HUGE_VALL;
    };
    return limit_in(asked) <= limit_in(allowed);
}

template <bool Narrowest>
bool within_flag(const setting& row, const request::settings& asked, const request::settings& allowed) {
    return row.show(asked) == shown_value{Narrowest} || row.show(asked) == row.show(allowed);
}

/// Makes a rule of a function that needs no row.
template <class Holds>
constexpr comparison rule(std::string_view text, Holds /*holds*/) {
    return {[](const setting&, const request::settings& a, const request::settings& b) { return Holds{}(a, b); }, text};
}

} // namespace

constexpr comparison any = rule("Any", [](auto& /*asked*/, auto& /*allowed*/) { return true; });
constexpr comparison never{[](auto& row, auto& asked, auto& /*allowed*/) { return row.is_default(asked); }, "Refused"};
constexpr comparison same{[](auto& row, auto& asked, auto& allowed) { return row.member->equal(asked, allowed); },
                          "The same"};
constexpr comparison none_or_same{
    [](auto& row, auto& asked, auto& allowed) { return row.is_default(asked) || row.member->equal(asked, allowed); },
    "The same, or none"};
constexpr comparison true_or_same{within_flag<true>, "The same, or true"};
constexpr comparison false_or_same{within_flag<false>, "The same, or false"};
constexpr comparison at_most{within_limit, "At most the same"};

constexpr comparison tenant = rule("The same, if the options have one", [](auto& asked, auto& allowed) {
    return allowed.tenant.empty() || asked.tenant == allowed.tenant;
});
// Each name has limits of its own, so a client that is held to one tenant could otherwise fill the store.
constexpr comparison workspace_name =
    rule("The same, if the options have one or a tenant", [](auto& asked, auto& allowed) {
        return (allowed.workspace_name.empty() && allowed.tenant.empty()) ||
               asked.workspace_name == allowed.workspace_name;
    });
constexpr comparison isolation = rule("The same or stronger: reuse, clean, fresh", [](auto& asked, auto& allowed) {
    using enum cofferdam::isolation;
    return asked.isolation == allowed.isolation || asked.isolation == fresh || allowed.isolation == reuse;
});
// Unless a user is named, turning `as_built` off changes the image's user for the default one.
constexpr comparison as_built = rule("The same, or false if the options name a user", [](auto& asked, auto& allowed) {
    return asked.as_built == allowed.as_built || (!asked.as_built && !allowed.user.empty());
});
// `request::workspace_root` checks this again when the run starts.
constexpr comparison workspace = rule("The same, or a folder in it", [](auto& asked, auto& allowed) {
    return allowed.workspace && is_inside(*asked.workspace, *allowed.workspace);
});
// The host holds all their contents in memory.
constexpr comparison few_files =
    rule("Up to 16 paths", [](auto& asked, auto& /*allowed*/) { return asked.files.collected.size() <= 16; });

constexpr comparison api_methods = rule("No wider; an empty list allows all", [](auto& asked, auto& allowed) {
    return within_restriction(asked.network.api_methods, allowed.network.api_methods, is_same_method);
});
constexpr comparison api_paths = rule(api_methods.text, [](auto& asked, auto& allowed) {
    return within_restriction(asked.network.api_paths, allowed.network.api_paths, is_below_path);
});
constexpr comparison hosts{within_hosts, "No wider"};
constexpr comparison api_headers = rule(hosts.text, [](auto& asked, auto& allowed) {
    return std::ranges::includes(allowed.network.api_headers, asked.network.api_headers);
});
constexpr comparison scopes = rule(hosts.text, [](auto& asked, auto& allowed) {
    return all_covered(asked.network.token_scopes, allowed.network.token_scopes, [](auto a, auto b) { return a == b; });
});

std::invalid_argument needed_for(std::string_view field) {
    return std::invalid_argument{std::string{field} +
                                 " asks for more than the command line's options allow, which needs --trust-requests"};
}

void require_within(const request::settings& asked, const request::settings& options) {
    for (const auto& row : all_settings()) {
        if (row.is_set(asked) && !row.trust.holds(row, asked, options)) {
            throw needed_for(row.field());
        }
    }
}

} // namespace cofferdam::trust
