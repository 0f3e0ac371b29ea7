#pragma once

#include "engine/image_store.hpp"
#include "layer_store/layout.hpp"
#include "posix/accounts.hpp"

namespace cofferdam::oci {

/// An image as the store keeps it, in the file `image.json`.
struct image_record {
    std::string id; ///< 64 hexadecimal digits. It is the name of the image's folder, and is not in the file.
    std::string architecture;
    std::string user;
    std::string working_directory;
    std::vector<std::string> env;
    std::vector<std::string> volumes;
    std::vector<std::string> layers; ///< The lowest comes first.
    std::uint64_t image_layers = 0;  ///< How many of them came from an archive.
    std::optional<snapshot_origin> snapshot;

    [[nodiscard]] std::string to_json() const;
    /// Throws if the text is no record.
    static image_record from_json(std::string id, std::string_view text);
};

/// Returns whether `text` is 64 hexadecimal digits, or 32 for a layer that a container has saved.
bool is_store_id(std::string_view text);

/// Reads /etc/passwd and /etc/group as a container of these layers would see them. Blocks.
account_files read_image_accounts(const layer_store::store& store, const std::vector<std::string>& layers);

} // namespace cofferdam::oci
