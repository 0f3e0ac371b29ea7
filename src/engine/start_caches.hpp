#pragma once

// What failed attempts to start a container have shown, cached so that later starts need not repeat those attempts.
// Each cache is bounded in time and size, and later starts correct it. Nothing here does any I/O or reads the clock.

#include "base/clock.hpp"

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

/// The folders of an image's VOLUME lines. They get scratch mounts in place of unbounded space on the engine's disk.
struct image_volumes {
    std::string image_id; ///< The build of the image that has these volumes.
    std::set<std::string> folders;
    clock::time_point expiry;
};

/// Remembers the volumes that guests have found, by the name of the image.
///
/// A name may come to mean another image, so the caller must compare `image_id` with that of each container that it
/// has started with these volumes.
class volume_cache {
public:
    static constexpr std::chrono::hours lifetime{1};
    static constexpr std::size_t max_images = 1024;
    static constexpr std::size_t max_folders = 256; ///< An image with more volumes is not cached.

    [[nodiscard]] std::optional<image_volumes> find(const std::string& image, clock::time_point now) const;

    /// Records that `image` names the build `image_id`, and adds `folders` to that build's volumes. The volumes of any
    /// other build are forgotten. Does nothing if `image_id` is empty.
    void update(const std::string& image, const std::string& image_id, const std::vector<std::string>& folders,
                clock::time_point now);

private:
    std::map<std::string, image_volumes> images_;
};

} // namespace cofferdam
