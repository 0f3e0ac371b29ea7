#pragma once

#include "layer_store/layout.hpp"

#include <memory>

namespace cofferdam::oci_helper {

/// A container that has been started. Functions throw on failure.
class container_process {
public:
    virtual ~container_process() = default;

    /// Returns the child whose exit is the end of the container.
    [[nodiscard]] virtual pid_t pid() const = 0;
    /// Tries to kill the container, which may not exist yet.
    virtual void kill() = 0;
    virtual void set_paused(bool paused) = 0;
    virtual void set_memory_limit(const std::string& bytes) = 0;
};

/// Has the runtime start the container in `folder`, with this process's standard streams.
std::unique_ptr<container_process> start_container(const layer_store::work_folder& folder,
                                                   const layer_store::launch& plan);

/// Removes the container's cgroups. If it `may_run`, as after a failure or a kill, this first ends it.
void remove_container(const layer_store::work_folder& folder, const layer_store::launch& plan, bool may_run);

} // namespace cofferdam::oci_helper
