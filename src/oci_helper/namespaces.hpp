#pragma once

#include <string>

namespace cofferdam::oci_helper {

/// How this process has the rights of root over the store's files.
struct privileges {
    bool has_one_id = false;    ///< Whether there is no other user or group to give a file to.
    std::string overlay_prefix; ///< The beginning of the names of an overlay's own extended attributes.

    [[nodiscard]] bool in_user_namespace() const { return overlay_prefix.starts_with("user."); }
};

/// Makes this process root in a user namespace, unless `ids` is "root". For "own", that has only the account's own ids.
/// Otherwise `ids` is "UID:COUNT:GID:COUNT", and gives the subordinate ids that follow them.
privileges become_root(const std::string& ids);

/// Gives this process mounts of its own, which end with it and its children.
void enter_mount_namespace();

} // namespace cofferdam::oci_helper
