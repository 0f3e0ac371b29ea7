#pragma once

// The guest reaches containers in a volume named by its hash, so images need no change, and builds of the library can
// share an engine.

#include "engine/spec.hpp"

#include <string>
#include <string_view>

namespace cofferdam {

inline constexpr std::string_view guest_folder = "/.cofferdam";

std::string_view guest_program();
/// As `uname -m` has it.
std::string_view guest_architecture();
std::string guest_volume();
/// The image that delivers it to a pod.
std::string guest_image(const std::string& repository);
/// Where containers see a file of the volume.
std::string guest_file(std::string_view name);

/// A tar archive of these names and contents, which are root's, and may be read and executed by all.
std::string make_archive(const std::map<std::string, std::string_view>& files);

/// How to fill the volume: unpack `archive` into `guest_folder` of a container made from `spec`, then run it.
struct guest_delivery {
    container_spec spec;
    std::string archive;
};

guest_delivery make_guest_delivery(const std::string& image);

} // namespace cofferdam
