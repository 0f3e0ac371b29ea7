#include "engine/oci/image_archive.hpp"

#include "base/digest.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"
#include "posix/files.hpp"

#include <algorithm>

namespace cofferdam::oci {
namespace {

constexpr std::size_t max_manifest_bytes = 8UL << 20U; ///< For all together.
constexpr std::size_t max_image_layers = 256;
constexpr std::size_t max_manifests = 1000;

/// Returns the digits of a digest such as "sha256:4f2a...".
std::string digits_of_digest(const boost::json::value& digest) {
    const auto text = text_of(digest);
    if (!text.starts_with("sha256:") || text.size() != 71 || !is_store_id(text.substr(7))) {
        throw std::runtime_error{"it has " + quote(text) + " in place of a SHA-256 digest"};
    }
    return text.substr(7);
}

/// Reads the files of one archive.
class manifest_reader {
public:
    manifest_reader(const std::string& path, const std::string& spare_path, const stop_flag& stop) {
        if (std::filesystem::is_directory(path)) {
            folder_ = path;
        } else {
            files_ = index_tar_file(path, spare_path, stop);
        }
    }

    std::vector<archived_image> read() && {
        const auto listed = find("manifest.json");
        const auto manifest = listed ? json_in(*listed) : boost::json::value{};
        if (manifest.is_array()) {
            std::ranges::for_each(items(manifest), [this](const auto& entry) { add_docker_image(entry); });
        } else if (manifest.is_object()) {
            add_manifest(manifest, {}, 0);
        } else if (const auto index = find("index.json")) {
            add_index(json_in(*index));
        } else {
            throw std::runtime_error{"it has no manifest.json or index.json, so it is not from 'docker save'"};
        }
        if (images_.empty()) {
            throw std::runtime_error{"it has no image for linux/" + std::string{image_architecture()}};
        }
        return std::move(images_);
    }

private:
    [[nodiscard]] std::optional<file_part> find(const std::string& name) const {
        const auto tidy = std::filesystem::path{name}.lexically_normal().native();
        if (folder_.empty()) {
            const auto found = files_.find(tidy);
            return found != files_.end() ? std::optional{found->second} : std::nullopt;
        }
        const auto path = folder_ + '/' + tidy;
        if (!is_inside(path, folder_) || !std::filesystem::is_regular_file(path)) {
            return std::nullopt;
        }
        return file_part{std::make_shared<const descriptor>(open_file(path, O_RDONLY)), 0,
                         std::filesystem::file_size(path)};
    }

    [[nodiscard]] file_part require(const std::string& name) const {
        auto found = find(name);
        return found ? *std::move(found) : throw std::runtime_error{"it lacks the file " + quote(name)};
    }

    /// Returns the file that an OCI descriptor refers to. skopeo's own layout has no subfolders.
    [[nodiscard]] file_part blob(const boost::json::value& reference) const {
        const auto digits = digits_of_digest(member(reference, "digest"));
        auto found = find(digits);
        return found ? *std::move(found) : require("blobs/sha256/" + digits);
    }

    boost::json::value json_in(const file_part& file) { return parse_json(text_in(file)); }

    std::string text_in(const file_part& file) {
        if (++manifests_read_ > max_manifests) {
            throw std::runtime_error{"it has over " + std::to_string(max_manifests) + " manifests"};
        }
        manifest_bytes_ += file.size;
        if (manifest_bytes_ > max_manifest_bytes) {
            throw std::runtime_error{"its manifests have over " + std::to_string(max_manifest_bytes) + " bytes"};
        }
        return file.read();
    }

    void add_docker_image(const boost::json::value& entry) {
        std::vector<std::string> names;
        std::ranges::transform(items(member(entry, "RepoTags")), std::back_inserter(names), text_of);
        add_image(require(text_of(member(entry, "Config"))), items(member(entry, "Layers")), std::move(names),
                  [this](const auto& layer) { return require(text_of(layer)); });
    }

    void add_index(const boost::json::value& index) {
        for (const auto& reference : items(member(index, "manifests"))) {
            const auto& notes = member(reference, "annotations");
            auto name = text_of(member(notes, "io.containerd.image.name"));
            // This one is often only a tag.
            if (const auto other = text_of(member(notes, "org.opencontainers.image.ref.name"));
                name.empty() && other.find_first_of(":/") != std::string::npos) {
                name = other;
            }
            if (is_for_this_machine(reference)) {
                add_manifest(json_in(blob(reference)), name, 0);
            }
        }
    }

    static bool is_for_this_machine(const boost::json::value& reference) {
        const auto& platform = member(reference, "platform");
        return platform.is_null() || (text_of(member(platform, "os")) == "linux" &&
                                      text_of(member(platform, "architecture")) == image_architecture());
    }

    void add_manifest(const boost::json::value& manifest, const std::string& name, int depth) {
        const auto choices = items(member(manifest, "manifests"));
        if (choices.empty()) {
            add_image(blob(member(manifest, "config")), items(member(manifest, "layers")),
                      std::vector(name.empty() ? 0 : 1, name), [this](const auto& layer) { return blob(layer); });
        } else if (const auto own = std::ranges::find_if(choices, is_for_this_machine);
                   own != choices.end() && depth < 4) {
            add_manifest(json_in(blob(*own)), name, depth + 1);
        }
    }

    void add_image(const file_part& config_file, std::span<const boost::json::value> layers,
                   std::vector<std::string> names, const std::function<file_part(const boost::json::value&)>& file_of) {
        const auto text = text_in(config_file);
        const auto config = parse_json(text);
        const auto digests = items(member(member(config, "rootfs"), "diff_ids"));
        if (digests.empty() || digests.size() != layers.size() || digests.size() > max_image_layers) {
            throw std::runtime_error{"its manifest and its configuration must list the same layers, from 1 to " +
                                     std::to_string(max_image_layers)};
        }
        if (const auto system = text_of(member(config, "os")); !system.empty() && system != "linux") {
            throw std::runtime_error{"it is for " + quote(system) + ", and not for Linux"};
        }
        auto& [record, image_names, files] = images_.emplace_back();
        image_names = std::move(names);
        for (std::size_t i = 0; i < digests.size(); ++i) {
            const auto id = digits_of_digest(digests[i]);
            // An overlay takes a folder only once, and the upper use of a layer hides all of the lower one.
            std::erase(record.layers, id);
            record.layers.push_back(id);
            files[id] = file_of(layers[i]);
        }
        record.id = id_of_configuration(text);
        record.image_layers = record.layers.size();
        record.architecture = text_of(member(config, "architecture"));
        const auto& settings = member(config, "config");
        record.user = text_of(member(settings, "User"));
        record.working_directory = text_of(member(settings, "WorkingDir"));
        std::ranges::transform(items(member(settings, "Env")), std::back_inserter(record.env), text_of);
        if (const auto* volumes = member(settings, "Volumes").if_object()) {
            for (const auto& volume : *volumes) {
                record.volumes.emplace_back(volume.key());
            }
        }
    }

    std::string folder_;
    std::map<std::string, file_part> files_;
    std::size_t manifests_read_ = 0;
    std::uint64_t manifest_bytes_ = 0;
    std::vector<archived_image> images_;
};

} // namespace

std::string id_of_configuration(std::string_view config_json) {
    sha256 digest;
    digest.add(config_json);
    return to_hex(digest.finish());
}

std::vector<archived_image> read_image_archive(const std::string& path, const std::string& spare_path,
                                               const stop_flag& stop) {
    return manifest_reader{path, spare_path, stop}.read();
}

std::string_view image_architecture() {
    return guest_architecture() == "x86_64" ? "amd64" : "arm64";
}

} // namespace cofferdam::oci
