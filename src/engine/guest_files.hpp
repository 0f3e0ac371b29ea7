#pragma once

// Containers get the guest program from a volume that is named after the program's hash. So images need no change, and
// different builds of the library can share an engine.

#include "engine/spec.hpp"
#include "protocol/paths.hpp"

#include <map>
#include <string>
#include <string_view>

namespace cofferdam {

/// Returns the bytes of the guest's executable.
std::string_view guest_program();
/// Returns the bytes of the oci engine's helper.
std::string_view helper_program();
/// Returns a name for this build of the two.
std::string programs_hash();
/// Returns the guest's CPU architecture, as `uname -m` spells it.
std::string_view guest_architecture();
/// Returns the name of the volume.
std::string guest_volume();
/// Returns the name of the image that delivers the guest to a pod.
std::string guest_image(const std::string& repository);
/// Returns the path at which containers see a file of the volume.
std::string guest_file(std::string_view name);

/// Returns a tar archive of these names and contents. Root owns the files, and anyone may read and execute them.
std::string make_archive(const std::map<std::string, std::string_view>& files);

/// Fills the volume: an engine creates a container from `spec`, unpacks `archive` into its `guest_folder`, and runs it.
struct guest_installer {
    container_spec spec;
    std::string archive;
};

guest_installer make_guest_installer(const std::string& image);

} // namespace cofferdam
