#pragma once

// The rules for a request that is not trusted. Each returns whether a value that the request asks for lets a command
// reach no more than the value that the options give.

#include <cofferdam/request.hpp>

#include <stdexcept>

namespace cofferdam::rpc {

/// Returns the error for a field that only a trusted request may set as it does.
std::invalid_argument needs_trust(std::string_view field_name);

inline constexpr auto any_value = [](const auto& /*asked*/, const auto& /*allowed*/) { return true; };
inline constexpr auto same_value = [](const auto& asked, const auto& allowed) { return asked == allowed; };
inline constexpr auto same_or_none = [](const auto& asked, const auto& allowed) { return !asked || asked == allowed; };

inline constexpr auto at_most = [](const auto& asked, const auto& allowed) { return asked <= allowed; };

/// For a limit that is absent if there is none.
inline constexpr auto within_limit = [](const auto& asked, const auto& allowed) {
    return !allowed || (asked && *asked <= *allowed);
};

/// For a choice whose narrowest value is `Narrowest`.
template <auto Narrowest>
inline constexpr auto same_or = [](auto asked, auto allowed) { return asked == Narrowest || asked == allowed; };

bool within_api_methods(const std::vector<std::string>& asked, const std::vector<std::string>& allowed);
bool within_api_paths(const std::vector<std::string>& asked, const std::vector<std::string>& allowed);
bool within_hosts(const std::vector<std::string>& asked, const std::vector<std::string>& allowed);
bool within_scopes(const std::vector<std::string>& asked, const std::vector<std::string>& allowed);

/// `fresh` is the strongest mode, and `reuse` the weakest.
bool within_isolation(isolation asked, isolation allowed);
/// Options that name no tenant leave the choice to the request.
bool within_tenant(const std::string& asked, const std::string& allowed);
/// Allows the options' folder and those in it. `request::workspace_root` checks that again when the run starts.
bool within_workspace(const std::optional<std::filesystem::path>& asked,
                      const std::optional<std::filesystem::path>& allowed);

/// Bounds the number of files to collect, because the host holds all their contents in memory.
bool few_collected(const std::vector<std::string>& asked, const std::vector<std::string>& allowed);

// These settings depend on each other, so their rules take the whole request.
bool within_api_headers(const request::settings& asked, const request::settings& allowed);
bool within_writable_root(const request::settings& asked, const request::settings& allowed);
bool within_as_built(const request::settings& asked, const request::settings& allowed);

} // namespace cofferdam::rpc
