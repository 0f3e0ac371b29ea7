#pragma once

#include "base/clock.hpp"
#include "posix/descriptor.hpp"

#include <string>

namespace cofferdam {

/// Follows an engine's events for images, to tell when a name may have come to mean another image.
///
/// Nothing waits for an event, so an idle runner has no work. They collect in a socket, which costs one system call to
/// look at.
class image_events {
public:
    /// Returns a time since which no image has changed. Without a usable `socket_path` it cannot know, and returns a
    /// time a few seconds ago, so that the caller asks the engine that often. It never blocks.
    clock::time_point last_change(const std::string& socket_path);

private:
    void subscribe(const std::string& socket_path);

    descriptor socket_;
    clock::time_point subscribed_at_ = clock::time_point::min();
    clock::time_point last_change_;
};

} // namespace cofferdam
