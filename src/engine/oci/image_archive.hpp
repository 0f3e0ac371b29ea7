#pragma once

#include "engine/oci/image_record.hpp"
#include "engine/oci/tar_reader.hpp"

namespace cofferdam::oci {

/// An image in an archive.
struct archived_image {
    image_record record;
    std::vector<std::string> names;
    std::map<std::string, file_part> layers; ///< By the digests that their uncompressed bytes must have.
};

/// Returns the id of the image that has this configuration.
std::string id_of_configuration(std::string_view config_json);

/// Reads the manifests in a tar file or a folder, as `docker save`, `podman save` and `skopeo copy` write them. Of a
/// list for several platforms, it takes this machine's. Blocks, and throws if the archive is malformed.
std::vector<archived_image> read_image_archive(const std::string& path, const std::string& spare_path,
                                               const stop_flag& stop);

/// Returns this machine's architecture as an image's configuration names it.
std::string_view image_architecture();

} // namespace cofferdam::oci
