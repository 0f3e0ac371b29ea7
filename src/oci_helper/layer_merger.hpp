#pragma once

#include "oci_helper/layer_writer.hpp"

#include <span>

namespace cofferdam::oci_helper {

/// Returns how many of the topmost `layers` to merge into one, or 0 while they are few.
///
/// It takes a heavy layer only once those above it weigh half as much, so a file is copied again only a few times.
std::size_t layers_to_merge(const layer_store::store& store, std::span<const std::string> layers);

/// Whether `layers` weigh so much more than the files that show through them that merging them is worth the room.
bool is_mostly_hidden(const layer_store::store& store, std::span<const std::string> layers, std::uint64_t shown_weight);

/// Writes one layer that stands for `merged` on top of `below`, into the subfolder `id` of `holder`.
///
/// Files are copied, since programs such as gzip refuse one that has a further hard link.
void merge_layers(const layer_store::store& store, std::span<const std::string> below,
                  std::span<const std::string> merged, const layer_store::work_folder& holder, const std::string& id,
                  const privileges& rights);

} // namespace cofferdam::oci_helper
