#pragma once

#include "engine/oci/helper.hpp"
#include "engine/oci/image_archive.hpp"

namespace cofferdam::oci {

/// Brings one image, or the images of one archive, into the store. Each function returns an image's id, and throws on
/// failure. Call one of them once, on the runner's strand.
class importer {
public:
    /// The arguments must outlive the object.
    importer(operation& op, const helper& tool, const options& config, line_handler on_progress)
        : op_(op), images_(tool.images()), helper_(tool), config_(config), on_progress_(std::move(on_progress)) {}

    /// Takes each image under the names that the archive has for it. A `name` picks one of several, or names the only
    /// one.
    awaitable<std::string> from_archive(std::string path, std::string name);
    /// Takes an image from Docker or Podman, through `options::docker_program`.
    awaitable<std::string> from_engine(std::string name);
    /// Takes an image from its registry, through skopeo.
    awaitable<std::string> from_registry(std::string name);

private:
    using work_folder = layer_store::work_folder;

    /// Returns whether `name` already is the image whose id `ask` gives, so that nothing has to be fetched.
    awaitable<bool> is_up_to_date(std::string name, program ask, std::function<std::string(std::string)> id_in_answer);
    /// Runs `command`, with the path in `folder` that it is to write to at the end of its `output` argument.
    awaitable<void> fetch(const work_folder& folder, std::vector<std::string> command, std::size_t output,
                          std::string name, failure on_failure);
    awaitable<void> read_archive(const work_folder& folder, std::string path, std::string name);
    awaitable<void> add_image(const work_folder& holder, const archived_image& image);
    /// Awaits blocking work, and sets `stop_` if the operation is cancelled meanwhile.
    awaitable<void> until_cancelled(awaitable<void> work);

    operation& op_;
    const catalogue& images_;
    const helper& helper_;
    const options& config_;
    line_handler on_progress_;
    stop_flag stop_ = false;
    std::string id_;
};

} // namespace cofferdam::oci
