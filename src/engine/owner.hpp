#pragma once

// Every container is labelled with the process that owns it, so that the containers of dead owners can be found.

#include "base/async.hpp"

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

inline constexpr std::string_view owner_label = "cofferdam.owner";
inline constexpr std::string_view created_label = "cofferdam.created"; ///< Seconds since 1970, by the owner's clock.

/// The name and the labels of a container. They are chosen first, so that a start that fails halfway can be undone.
struct container_identity {
    std::string name;
    std::string owner;
    std::string created;
};

/// Returns an identity with a random name, created at the current time.
container_identity new_identity(const std::string& owner);

/// A container as the engine lists it.
struct listed_container {
    container_identity identity;
    std::string state; ///< In Docker's terms, such as "created", "running" or "exited".
};

/// Returns the kernel's boot id, which changes at each boot, and is the same in every container on this kernel.
std::string read_boot_id();

/// Returns the owner label of this process, as "SCOPE:PID:START_TIME". A process id means the same only to processes
/// that have the same scope.
std::string this_owner();

/// Returns whether a container has certainly been abandoned.
///
/// An owner in another scope cannot be looked up. Its running containers end when their stdin does, so only those that
/// are not running and are over an hour old count.
bool is_leftover(const listed_container& listed, std::string_view current_owner,
                 std::chrono::system_clock::time_point now);

/// Returns the names of the containers for which `is_leftover` holds. Owners are looked up on a background thread.
awaitable<std::vector<std::string>> leftovers_among(std::vector<listed_container> containers,
                                                    std::string current_owner);

} // namespace cofferdam
