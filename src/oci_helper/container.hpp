#pragma once

#include "layer_store/layout.hpp"
#include "oci_helper/namespaces.hpp"

namespace cofferdam::oci_helper {

/// Mounts the root of the container in `folder`, has the runtime run it, and serves the host until it has ended.
///
/// The container gets stdin and stdout. Descriptor 3 is a socket, and the container is killed when the host closes
/// that. On it the host sends lines, and gets "ok" and any words, or "error" and the cause, for each:
///
///   started        does nothing, and so shows that the limits are set
///   memory BYTES   changes the memory limit
///   save HOLDER    has that work folder hold layers with the present root, and returns their ids
void run_container(const layer_store::store& layers, const layer_store::work_folder& folder, const privileges& rights);

/// Deletes a work folder, after ending its container, if it has one. The layers that only it holds go too.
void release(const layer_store::store& layers, const layer_store::work_folder& folder);

} // namespace cofferdam::oci_helper
