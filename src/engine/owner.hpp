#pragma once

// Every container is labelled with the process that owns it, so that what dead owners leave can be found.

#include "base/async.hpp"

#include <chrono>
#include <string>
#include <string_view>

namespace cofferdam {

inline constexpr std::string_view owner_label = "cofferdam.owner";
inline constexpr std::string_view created_label = "cofferdam.created"; ///< Seconds since 1970, by the owner's clock.

/// What tells one container from another. It is chosen first, so that a start that fails halfway can be undone.
struct container_identity {
    std::string name;
    std::string owner;
    std::string created;
};

container_identity new_identity(const std::string& owner);

struct listed_container {
    container_identity identity;
    std::string state;
};

/// Changes at each boot, and is the same in every container on this kernel.
std::string read_boot_id();

/// "SCOPE:PID:START". Process ids mean the same only to processes with the same scope.
std::string this_owner();

/// Whether a container is surely nobody's. An owner in another scope cannot be looked up. Its running containers end
/// with their stdin, and so only those that are not running and are over an hour old count.
bool is_leftover(const listed_container& found, std::string_view our_owner, std::chrono::system_clock::time_point now);

/// Their names. Owners are looked up off the loop.
awaitable<std::vector<std::string>> leftovers_among(std::vector<listed_container> all, std::string our_owner);

} // namespace cofferdam
