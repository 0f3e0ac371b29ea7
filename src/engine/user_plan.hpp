#pragma once

// Only a guest can read an image's user accounts. So a container starts with a guess at its user, and is replaced if
// its guest shows that the guess was wrong, or that the user has no entry.

#include "engine/spec.hpp"
#include "protocol/messages.hpp"

namespace cofferdam {

/// How to start a container of one build of an image, so that it has the user that its spec asks for.
struct user_plan {
    user_ids ids;
    std::vector<generated_file> files; ///< The image's /etc/passwd and /etc/group, with the entries that they lack.
};

/// Returns the plan for a container of `spec` whose guest has answered `hello`, or nothing if that container is right
/// as it is. The plan has `files` only if `can_add_files`.
///
/// Throws `errc::invalid_request` if the image lacks the user or group that the request names.
std::optional<user_plan> plan_user(const container_spec& spec, const protocol::hello& hello, bool can_add_files);

} // namespace cofferdam
