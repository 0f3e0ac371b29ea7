#pragma once

#include "engine/child_process.hpp"
#include "engine/oci/catalogue.hpp"
#include "filetree/node.hpp"

namespace cofferdam::oci {

/// A connected pair of sockets. The helper gets `theirs` as its descriptor 3.
struct helper_channel {
    helper_channel();

    descriptor ours;
    descriptor theirs;
};

/// Starts the helper on a store; see oci_helper/main.cpp. Call it only on the runner's strand.
class helper {
public:
    helper(catalogue images, std::chrono::milliseconds release_timeout)
        : images_(std::move(images)), release_timeout_(release_timeout) {}

    [[nodiscard]] const catalogue& images() const { return images_; }
    /// Sets the ids that the helper takes on, which a probe has found.
    void set_ids(std::string ids) { ids_ = std::move(ids); }

    /// Returns the command line for a verb and the work folder that it acts on.
    [[nodiscard]] program command(const std::string& verb, const std::string& folder) const;

    /// Deletes a work folder, with its container and the layers that only it holds. Never throws: it returns why it
    /// has failed, or an empty string.
    [[nodiscard]] awaitable<std::string> release(std::string folder) const;
    /// The same for several. A sweep takes any that stays.
    [[nodiscard]] awaitable<void> release_all(std::vector<std::string> folders) const;

    /// Gives `work` a new work folder, and then releases that unless `work` has moved it.
    [[nodiscard]] awaitable<void>
    with_work_folder(std::function<awaitable<void>(const layer_store::work_folder&)> work) const;

    /// Makes the layer `id` of the nodes that `produce` writes, and has `holder` hold it. `produce` runs on a
    /// background thread. If it throws, the store gets no layer.
    [[nodiscard]] awaitable<void> unpack_layer(const layer_store::work_folder& holder, std::string id,
                                               std::function<void(filetree::node_sink&)> produce) const;

private:
    catalogue images_;
    std::string ids_;
    std::chrono::milliseconds release_timeout_;
};

} // namespace cofferdam::oci
