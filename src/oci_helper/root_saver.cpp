#include "oci_helper/root_saver.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "filetree/tree_deleter.hpp"
#include "oci_helper/layer_merger.hpp"

#include <algorithm>

namespace cofferdam::oci_helper {

const std::vector<std::string>& root_saver::save(container_process& container) {
    const auto id = random_name(32);
    const scope_exit discard_unless_added{[&] { filetree::remove_tree(AT_FDCWD, folder_ / id); }};
    layer_writer layer{folder_, id, rights_};
    auto state = plan_.can_pause ? copy_while_paused(container, layer) : copy_changes(folder_, upper_.stamps, layer);
    if (layer.complete()) {
        store_.add_layer(folder_, id);
        layers_.push_back(id);
        ++own_layers_;
    }
    upper_ = std::move(state);
    merge_top_layers();
    return layers_;
}

upper_state root_saver::copy_while_paused(container_process& container, layer_writer& layer) const {
    container.set_paused(true);
    upper_state state;
    try {
        state = copy_changes(folder_, upper_.stamps, layer);
    } catch (...) {
        container.set_paused(false);
        throw;
    }
    container.set_paused(false);
    return state;
}

void root_saver::merge_top_layers() {
    const std::span<const std::string> all = layers_;
    auto count = layers_to_merge(store_, all.subspan(plan_.image_layers));
    if (is_mostly_hidden(store_, all.last(own_layers_), upper_.weight)) {
        count = std::max(count, own_layers_);
    }
    if (count < 2) {
        return;
    }
    const auto id = random_name(32);
    const scope_exit discard_unless_added{[&] { filetree::remove_tree(AT_FDCWD, folder_ / id); }};
    merge_layers(store_, all.first(all.size() - count), all.last(count), folder_, id, rights_);
    store_.add_layer(folder_, id);
    std::vector<std::string> replaced(all.end() - static_cast<std::ptrdiff_t>(count), all.end());
    layers_.resize(all.size() - count);
    layers_.push_back(id);
    own_layers_ = count <= own_layers_ ? own_layers_ - count + 1 : 0;
    std::erase_if(replaced, [this](const auto& layer) { return std::ranges::count(plan_.layers, layer) != 0; });
    store_.drop(folder_, replaced);
    for (const auto& layer : replaced) {
        filetree::remove_tree(AT_FDCWD, folder_ / (layer + ".unused"));
    }
}

} // namespace cofferdam::oci_helper
