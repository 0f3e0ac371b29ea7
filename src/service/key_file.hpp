#pragma once

// The file of a service's keys. docs/reference/service.md describes its format.

#include <cofferdam/request.hpp>

#include <boost/json/object.hpp>

#include <functional>

namespace cofferdam {
struct setting;
} // namespace cofferdam

namespace cofferdam::service {

/// The limits that the keys of one tenant share.
struct tenant_limits {
    std::size_t runs = SIZE_MAX;
    std::size_t sandboxes = SIZE_MAX;
    std::size_t workspaces = 100; ///< Named stored workspaces and their snapshots.

    bool operator==(const tenant_limits&) const = default;
};

/// What is stored of one key.
struct key_record {
    std::string sha256; ///< Of the key, in hexadecimal.
    std::string tenant;
    std::string created;
    bool is_operator = false;
    bool allows_root = false;
    std::vector<std::string> images;    ///< Patterns for the images that it may use besides the default one.
    std::vector<std::string> snapshots; ///< Patterns for the images that it may also save and remove.
    tenant_limits limits;
    boost::json::object bounds; ///< The fields of a request, each with the most that may be asked for.

    /// Returns the name by which a key is listed and revoked.
    [[nodiscard]] std::string id() const { return sha256.substr(0, 12); }
    bool operator==(const key_record&) const = default;
};

/// Returns whether a key may have a bound for the setting.
bool can_bound(const setting& row);
/// Returns the `bounds` for those of the settings that have been set.
boost::json::object bounds_of(const request::settings& most);

std::string hash_of_key(std::string_view key);

/// A blank text has no keys. Throws `std::invalid_argument`.
std::vector<key_record> parse_keys(std::string_view text);
std::string format_keys(const std::vector<key_record>& keys);
/// Returns one record as JSON, on one line.
std::string format_key(const key_record& key);

/// Throws `std::system_error` or `std::invalid_argument`, with the path in the message.
std::vector<key_record> load_keys(const std::filesystem::path& file);
/// Replaces the file with the changed keys, or creates it. Processes that do so at once take turns.
void change_keys(const std::filesystem::path& file, const std::function<void(std::vector<key_record>&)>& change);
/// Adds a new key with the tenant and the rights of `record`, and returns it.
std::string create_key(const std::filesystem::path& file, key_record record);

} // namespace cofferdam::service
