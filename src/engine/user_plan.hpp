#pragma once

// Only a guest can read an image's user accounts. So a container starts with a guess at its user, and is replaced if
// its guest shows that the guess was wrong, or that the user has no entry. Nothing here does any I/O or reads the
// clock.

#include "base/clock.hpp"
#include "engine/spec.hpp"
#include "protocol/messages.hpp"

#include <map>

namespace cofferdam {

/// How to start a container of one build of an image, so that it has the user that its spec asks for.
struct user_plan {
    user_ids ids;
    std::vector<generated_file> files; ///< The image's /etc/passwd and /etc/group, with the entries that they lack.
    std::string image_id;
};

/// Returns the plan for a container of `spec` whose guest has answered `hello`, or nothing if that container is right
/// as it is. The plan has `files` only if `can_add_files`, and its `image_id` is for the caller to set.
///
/// Throws `errc::invalid_request` if the image lacks the user or group that the request names.
std::optional<user_plan> plan_user(const container_spec& spec, const protocol::hello& hello, bool can_add_files);

/// Remembers plans, so that only the first start of an image takes two attempts.
///
/// A name may come to mean another image, so the caller must compare `image_id` with that of each container that it
/// has started by a plan.
class user_plan_cache {
public:
    static constexpr std::size_t max_plans = 256;

    // Each `spec` is the one that `make_spec` has returned.
    [[nodiscard]] std::optional<user_plan> find(const container_spec& spec) const;
    /// Does nothing if the plan has no `image_id`. When the cache is full, the oldest plan is dropped.
    void store(const container_spec& spec, user_plan plan, clock::time_point now);
    void erase(const container_spec& spec) { plans_.erase(key_of(spec)); }

private:
    /// All that a plan depends on, besides the build of the image.
    using key = std::tuple<std::string, std::string, user_ids, bool, bool>;
    static key key_of(const container_spec& spec) {
        return {spec.image, spec.requested_user, spec.user, spec.as_built, spec.hardening.read_only_root};
    }

    std::map<key, std::pair<clock::time_point, user_plan>> plans_;
};

} // namespace cofferdam
