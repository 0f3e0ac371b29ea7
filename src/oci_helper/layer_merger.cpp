#include "oci_helper/layer_merger.hpp"

#include "filetree/node_reader.hpp"
#include "posix/files.hpp"

#include <algorithm>

namespace cofferdam::oci_helper {
namespace {

/// Each layer slows the mount, and each first look-up of a path.
constexpr std::size_t max_saved_layers = 12;

/// Leaves out the whiteouts that have nothing left to hide, which would otherwise pile up.
class merging_writer final : public layer_writer {
public:
    using layer_writer::layer_writer;

    bool add(filetree::node entry) override {
        const auto has_path = [&](const descriptor& root) {
            const auto found = open_beneath(root, entry.path, O_PATH | O_NOFOLLOW);
            return found || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP);
        };
        const bool hides_nothing = S_ISCHR(entry.mode) && std::ranges::none_of(lower_roots, has_path);
        const auto path = entry.path;
        // An opaque folder replaces what the lower of the merged layers have put there, as a whiteout before it does.
        if (S_ISDIR(entry.mode) && strip_overlay_attributes(entry).is_opaque && !layer_writer::add({path, S_IFCHR})) {
            return false;
        }
        return layer_writer::add(std::move(entry)) &&
               (!hides_nothing || ::unlinkat(open_parent(path), name_in_parent(path).c_str(), 0) == 0);
    }

    std::vector<descriptor> lower_roots;
};

} // namespace

std::size_t layers_to_merge(const layer_store::store& store, std::span<const std::string> layers) {
    if (layers.size() <= max_saved_layers) {
        return 0;
    }
    constexpr std::uint64_t negligible = 256UL << 10U;
    std::uint64_t above = 0;
    std::size_t count = 0;
    for (; count < layers.size(); ++count) {
        const auto weight = weight_of(store, layers[layers.size() - 1 - count]);
        // After a heavy merge, there must be room for several light ones.
        const auto most_left = above > 4 * negligible ? max_saved_layers / 2 : max_saved_layers - 1;
        if (layers.size() - count <= most_left && weight > (2 * above) + negligible) {
            break;
        }
        above += weight;
    }
    return count;
}

bool is_mostly_hidden(const layer_store::store& store, std::span<const std::string> layers,
                      std::uint64_t shown_weight) {
    std::uint64_t weight = 0;
    for (const auto& layer : layers) {
        weight += weight_of(store, layer);
    }
    return weight > (2 * shown_weight) + (16UL << 20U);
}

void merge_layers(const layer_store::store& store, std::span<const std::string> below,
                  std::span<const std::string> merged, const layer_store::work_folder& holder, const std::string& id,
                  const privileges& rights) {
    const auto open_root = [&](const std::string& layer) {
        return open_file(store.layer_root(layer), O_RDONLY | O_DIRECTORY);
    };
    merging_writer layer{holder, id, rights};
    std::ranges::transform(below, std::back_inserter(layer.lower_roots), open_root);
    for (const auto& source : merged) {
        require_success(filetree::node_reader{}.read(open_root(source), layer));
    }
    layer.complete();
}

} // namespace cofferdam::oci_helper
