#pragma once

// What failed attempts to start a container have shown, cached so that later starts need not repeat those attempts.
// Each cache is bounded, and later starts correct it. Nothing here does any I/O or reads the clock.

#include "base/clock.hpp"
#include "engine/user_plan.hpp"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace cofferdam {

/// Tracks whether an engine that seems to be local can really mount this machine's files.
///
/// An engine behind a forwarded socket cannot, and gVisor cannot mount a socket. Once that is known, only an occasional
/// start tries again, at intervals that grow up to `max_interval`.
class mount_backoff {
public:
    static constexpr std::chrono::seconds first_interval{30};
    static constexpr std::chrono::minutes max_interval{15};

    /// Returns whether a start should try mounts. When another try is due, only the first caller gets it.
    bool claim_attempt(clock::time_point now);

    /// Records that a container has started with a mount.
    void record_success() { next_attempt_.reset(); }
    /// Records that a container has failed repeatedly with a mount, and has then started without it.
    void record_failure(clock::time_point now);

private:
    std::optional<clock::time_point> next_attempt_; ///< Empty while mounts are believed to work.
    clock::duration interval_{};
};

/// What a guest has shown of one build of an image, which a container must be started with.
struct image_plan {
    std::string image_id;
    /// The folders of its VOLUME lines. They get scratch mounts in place of unbounded space on the engine's disk.
    std::set<std::string> volumes = {};
    std::optional<user_plan> user = {};
};

/// Remembers plans, so that only the first start of an image takes two attempts.
///
/// A name may come to mean another image, so the caller must compare `image_id` with that of each container that it
/// has started by a plan. Each `spec` is one that `make_spec` has returned.
class image_plan_cache {
public:
    static constexpr std::size_t max_plans = 1024;
    static constexpr std::size_t max_volumes = 256;

    [[nodiscard]] std::optional<image_plan> find(const container_spec& spec) const;
    /// Replaces the spec's plan. One with no `image_id` or too many volumes is not kept, and a full cache drops its
    /// oldest.
    void store(const container_spec& spec, image_plan plan);

private:
    /// All that a plan depends on, besides the build of the image.
    using key = std::tuple<std::string, std::string, user_ids, bool, bool>;
    static key key_of(const container_spec& spec) {
        return {spec.image, spec.requested_user, spec.user, spec.as_built, spec.hardening.read_only_root};
    }

    std::map<key, std::pair<std::uint64_t, image_plan>> plans_; ///< Each with the count of plans stored until then.
    std::uint64_t stored_ = 0;
};

} // namespace cofferdam
