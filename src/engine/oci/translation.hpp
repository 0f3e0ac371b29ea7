#pragma once

// Turns a container's spec into the configuration that an OCI runtime takes. Nothing here does any I/O.

#include "engine/oci/image_record.hpp"
#include "engine/oci/platform.hpp"
#include "engine/owner.hpp"
#include "engine/spec.hpp"

namespace cofferdam::oci {

/// A container's spec, with what only the engine knows.
struct bundle {
    container_spec spec; ///< Its user, its working directory and the host paths of its files are final.
    container_identity identity;
    std::vector<std::string> env;
    std::string guest_folder; ///< On the host.
};

/// Fills in what `spec` leaves to the image: its user, its working directory and its volumes. `read_accounts` is called
/// only if they are needed. Returns the guest's variables. Throws if the image lacks the user that it names.
std::vector<std::string> apply_image(container_spec& spec, const image_record& image,
                                     const std::function<account_files()>& read_accounts);

/// Adds /etc/hosts, /etc/hostname and /etc/resolv.conf to the spec's files, unless it has them.
void add_network_files(container_spec& spec);

/// Returns the text of config.json. The root file system is the folder `root` beside that file.
std::string runtime_config(const bundle& container, const platform& machine);

/// Returns how the helper is to run a container.
layer_store::launch make_launch(const bundle& container, const image_record& image, const platform& machine);

} // namespace cofferdam::oci
