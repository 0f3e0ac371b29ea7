#pragma once

#include "engine/oci/image_record.hpp"

namespace cofferdam::oci {

/// Returns the store's path: `configured`, or else COFFERDAM_IMAGE_STORE, or else the account's default.
std::string image_store_path(const std::filesystem::path& configured);

/// The images of a store, and their names. Other processes may use the store at the same time.
///
/// Everything here blocks, and throws on failure. Whatever removes an image only makes it a work folder, and returns
/// the names of those folders for the helper to release.
class catalogue {
public:
    using garbage = std::vector<std::string>;

    explicit catalogue(std::string path) : store_(std::move(path)) {}

    [[nodiscard]] const layer_store::store& store() const { return store_; }
    /// Returns the folder with this build's guest, and nothing else.
    [[nodiscard]] std::string guest_folder() const;
    [[nodiscard]] std::string helper_path() const;

    /// Makes the store if it is missing, checks its format, and installs this build's programs in it. `ids` are those
    /// that its files belong to.
    void open(const std::string& ids) const;

    /// Looks an image up by its name or its id.
    [[nodiscard]] std::optional<image_record> find(const std::string& name) const;
    /// Marks an image as used by `container`, for as long as that folder exists. It needs a lock on the store.
    void mark_as_used(const image_record& image, const layer_store::work_folder& container) const;
    [[nodiscard]] std::vector<stored_image> list() const;
    /// Returns a number that changes whenever a name does.
    [[nodiscard]] std::int64_t names_version() const;

    /// Makes `holder`, which holds the record's layers, an image with these names. An image that thereby loses its last
    /// name is removed, unless it is a snapshot. If the store has the image already, `holder` stays a work folder.
    [[nodiscard]] garbage publish(const layer_store::work_folder& holder, const image_record& image,
                                  const std::vector<std::string>& names) const;
    /// Removes an image and its names. Returns nothing if a container uses it.
    [[nodiscard]] std::optional<garbage> remove(const std::string& id) const;
    /// Removes a name, and its image if it has no other. Returns nothing if there is no such name.
    [[nodiscard]] std::optional<garbage> remove_name(const std::string& name) const;
    /// Removes the images that have no name, and are no snapshots. Only a kill leaves such an image.
    [[nodiscard]] garbage remove_unnamed() const;

private:
    [[nodiscard]] std::string image_folder(const std::string& id) const { return store_ / ("images/" + id); }
    [[nodiscard]] std::optional<image_record> read(const std::string& id) const;
    /// Returns the names of each image that has any, by its id.
    [[nodiscard]] std::map<std::string, std::vector<std::string>> read_names() const;
    [[nodiscard]] garbage discard_if_unnamed(const std::vector<std::string>& ids, bool even_snapshots) const;
    void note_changed_names() const;
    void check_format(const std::string& ids) const;
    void install_programs() const;

    layer_store::store store_;
};

} // namespace cofferdam::oci
