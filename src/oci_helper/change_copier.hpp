#pragma once

#include "oci_helper/layer_writer.hpp"

namespace cofferdam::oci_helper {

/// Tells whether an entry of an overlay's upper folder has changed.
struct entry_stamp {
    enum class kind : std::uint8_t { other, folder, opaque_folder };

    kind type = kind::other;
    std::uint64_t inode = 0;
    std::int64_t changed_ns = 0;    ///< Negative if the entry may change without moving this time.
    std::string moved_from = {};    ///< Where the lower layers have this folder, if it was renamed.
    std::uint64_t moved_weight = 0; ///< That of the renamed folder's first copy.

    bool operator==(const entry_stamp&) const = default;
};

/// The stamps of an upper folder, by the entries' paths.
using upper_stamps = std::map<std::string, entry_stamp>;

struct upper_state {
    upper_stamps stamps;
    std::uint64_t weight = 0; ///< That of a layer with all of the folder.
};

/// Writes what has changed in the upper folder of `container` since it had the stamps `earlier`, and returns its state
/// now. On top of the layers that the earlier calls have written, the new one stands for the upper folder. It has no
/// redirects: a renamed folder is copied once, whole. Throws on failure.
upper_state copy_changes(const layer_store::work_folder& container, upper_stamps earlier, layer_writer& layer);

} // namespace cofferdam::oci_helper
