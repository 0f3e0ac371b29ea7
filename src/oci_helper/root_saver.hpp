#pragma once

#include "oci_helper/change_copier.hpp"
#include "oci_helper/container_process.hpp"

namespace cofferdam::oci_helper {

/// Keeps a running container's root as layers. Each call copies only what has changed since the last one.
class root_saver {
public:
    /// The arguments must outlive the object.
    root_saver(const layer_store::store& store, const layer_store::work_folder& folder, const layer_store::launch& plan,
               const privileges& rights)
        : store_(store), folder_(folder), plan_(plan), rights_(rights), layers_(plan.layers) {}

    /// Returns layers that have the root as it is now, the lowest first. The container holds them until the next call.
    const std::vector<std::string>& save(container_process& container);

private:
    upper_state copy_while_paused(container_process& container, layer_writer& layer) const;
    void merge_top_layers();

    const layer_store::store& store_;
    const layer_store::work_folder& folder_;
    const layer_store::launch& plan_; ///< Its layers are the mounted ones.
    const privileges& rights_;
    std::vector<std::string> layers_; ///< They have the root as it was at the last call.
    std::size_t own_layers_ = 0;      ///< How many of them, from the top, have only this container's changes.
    upper_state upper_;               ///< That of the upper folder at that time.
};

} // namespace cofferdam::oci_helper
