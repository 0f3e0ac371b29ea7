#pragma once

#include "filetree/node_writer.hpp"
#include "layer_store/layout.hpp"
#include "oci_helper/namespaces.hpp"

namespace cofferdam::oci_helper {

/// The descriptor on which the host sends a layer or its requests.
inline constexpr int host_socket = 3;

/// Throws an error that names the path and the cause, if there is a failure.
void require_success(const std::optional<filetree::node_failure>& failure);

/// Opens a path inside `root` without following any link. Returns an invalid descriptor, with errno set, on failure.
descriptor open_beneath(const descriptor& root, const std::string& path, unsigned flags);

/// What an entry adds to a layer's weight, besides its content.
inline constexpr std::uint64_t weight_of_entry = 4096;

/// Bounds the memory that a tree can make the helper take, which no container's limit does.
class memory_budget {
public:
    /// Counts a record with the path and the attributes of `entry`. Throws once there is too much.
    void keep(const filetree::node& entry);

private:
    std::uint64_t bytes_ = 0;
};

/// What an overlay's own attributes say of a folder.
struct overlay_marks {
    bool is_opaque = false;
    std::string redirect; ///< Where the lower layers have it, if it was renamed.
};

/// Writes a new layer of an overlay into the subfolder `id` of a work folder.
///
/// A later node acts on an earlier one as an upper layer does on a lower one. It fails with ENOSPC before the disk's
/// reserve is gone, and with ECANCELED once the host has hung up.
class layer_writer : public filetree::node_writer {
public:
    layer_writer(const layer_store::work_folder& holder, const std::string& id, const privileges& rights);

    bool add(filetree::node entry) override;
    bool write(std::uint64_t offset, std::string_view bytes) override;
    bool copy_from(const descriptor& file, std::uint64_t size) override;

    /// Completes the layer. Returns whether it has any entry. Throws on failure.
    bool complete();

    /// What copying the layer costs so far, in bytes.
    [[nodiscard]] std::uint64_t weight() const { return weight_; }

    /// Removes the overlay's own attributes from a node, and returns what they said.
    overlay_marks strip_overlay_attributes(filetree::node& entry) const;
    /// Has the folder at `path` hide what lower layers have in it.
    bool make_opaque(const std::string& path);

protected:
    /// Returns the status of what has been written at `path`, if anything has.
    std::optional<struct stat> written_at(const std::string& path);

private:
    bool set_overlay_attribute(int folder, const char* name, std::string_view value) const;
    bool count(std::uint64_t bytes);

    std::string folder_;
    std::string overlay_prefix_;
    memory_budget folders_;
    std::uint64_t weight_ = 0;
    std::uint64_t next_check_ = 0;
};

/// Returns the weight of a layer in the store.
std::uint64_t weight_of(const layer_store::store& store, const std::string& id);

/// Unpacks the nodes on `host_socket`, which come from a layer of an image's archive, into the subfolder `id` of
/// `holder`.
void unpack_layer(const layer_store::work_folder& holder, const std::string& id, const privileges& rights);

} // namespace cofferdam::oci_helper
