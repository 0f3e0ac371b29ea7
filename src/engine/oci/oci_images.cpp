// The members of `oci_engine` that implement `image_store`.

#include "base/background.hpp"
#include "base/text.hpp"
#include "engine/docker/image_build.hpp"
#include "engine/oci/image_archive.hpp"
#include "engine/oci/importer.hpp"
#include "engine/oci/oci_engine.hpp"

namespace cofferdam::oci {

awaitable<std::optional<stored_image>> oci_engine::find_image(std::string name) {
    std::optional<image_record> image;
    const std::function<void()> look_up = [&] { image = images_.find(name); };
    co_await offload(look_up);
    co_return image ? std::optional{stored_image{"sha256:" + image->id, {name}, image->snapshot}} : std::nullopt;
}

clock::time_point oci_engine::last_image_change() {
    if (const auto version = images_.names_version(); std::exchange(names_version_, version) != version) {
        names_changed_at_ = clock::now();
    }
    return names_changed_at_;
}

awaitable<void> oci_engine::pull_image(operation& op, std::string name, line_handler on_progress) {
    importer images{op, *helper_, config_, std::move(on_progress)};
    co_await images.from_registry(std::move(name));
}

awaitable<void> oci_engine::build_image(operation& op, const options& config, std::string name, std::string base,
                                        std::string& log) {
    co_await run_image_build(op, image_build_command(config, name, base), log);
    importer images{op, *helper_, config_, [&log](std::string_view line) { log.append(line).push_back('\n'); }};
    co_await images.from_engine(std::move(name));
}

awaitable<std::string> oci_engine::import_image(operation& op, image_source source, line_handler on_progress) {
    importer images{op, *helper_, config_, std::move(on_progress)};
    auto work =
        source.archive.empty() ? images.from_engine(source.name) : images.from_archive(source.archive, source.name);
    const auto id = co_await std::move(work);
    co_return "sha256:" + id;
}

awaitable<void> oci_engine::remove_image_name(std::string name) {
    std::optional<catalogue::garbage> removed;
    const std::function<void()> remove_name = [&] { removed = images_.remove_name(name); };
    co_await offload(remove_name);
    if (!removed) {
        throw failure{errc::image_missing, "the oci engine's store has no image named " + quote(name)};
    }
    co_await helper_->release_all(*removed);
}

awaitable<image_record> oci_engine::save_root(std::string container_name, const layer_store::work_folder& holder,
                                              bool is_writable) {
    const auto source = running(container_name);
    auto image = source->image();
    image.snapshot.reset();
    if (is_writable) {
        image.layers = co_await source->ask("save " + holder.name(), after(config_.snapshot_timeout));
    } else {
        const std::function<void()> hold = [&] { images_.store().hold(holder, image.layers); };
        co_await offload(hold);
    }
    co_return image;
}

awaitable<void> oci_engine::publish_snapshot(const layer_store::work_folder& holder, std::string container_name,
                                             std::string name, const std::optional<std::string>& home,
                                             std::string& id) {
    auto image = co_await save_root(std::move(container_name), holder, true);
    if (home) {
        const std::function<void(filetree::node_sink&)> produce = [&](filetree::node_sink& sink) {
            sink.add({.path = std::string{saved_home_file.substr(1)}, .mode = S_IFREG | 0444, .size = home->size()});
            sink.write(0, *home);
        };
        co_await helper_->unpack_layer(holder, image.layers.emplace_back(random_name(32)), produce);
    }
    image.snapshot = {name, std::chrono::system_clock::now()};
    id = image.id = id_of_configuration(image.to_json());
    catalogue::garbage replaced;
    const std::function<void()> publish = [&] { replaced = images_.publish(holder, image, {name}); };
    co_await offload(publish, effort::bulk);
    co_await helper_->release_all(replaced);
}

awaitable<std::string> oci_engine::save_snapshot(std::string container_name, std::string name,
                                                 std::optional<std::string> home) {
    std::string id;
    co_await helper_->with_work_folder(std::bind(&oci_engine::publish_snapshot, this, std::placeholders::_1,
                                                 container_name, name, std::cref(home), std::ref(id)));
    co_return "sha256:" + id;
}

awaitable<std::vector<stored_image>> oci_engine::list_snapshots() {
    std::vector<stored_image> images;
    const std::function<void()> list = [&] { images = images_.list(); };
    co_await offload(list);
    std::erase_if(images, [](const auto& image) { return !image.snapshot; });
    co_return images;
}

awaitable<bool> oci_engine::remove_image(std::string id) {
    std::optional<catalogue::garbage> removed;
    const std::function<void()> remove_by_id = [&] { removed = images_.remove(id.substr(id.find(':') + 1)); };
    co_await offload(remove_by_id);
    co_await helper_->release_all(removed.value_or(catalogue::garbage{}));
    co_return removed.has_value();
}

awaitable<std::string> oci_engine::save_for_fork(std::string container_name, bool has_writable_root) {
    std::optional<layer_store::work_folder> holder;
    const std::function<void()> make = [&] { holder = images_.store().use_work_folder("fork-" + random_name()); };
    co_await offload(make);
    std::exception_ptr thrown;
    try {
        auto image = co_await save_root(std::move(container_name), *holder, has_writable_root);
        image.id = random_name(64);
        auto id = "sha256:" + image.id;
        forks_.emplace(id, fork_image{*std::move(holder), std::move(image)});
        co_return id;
    } catch (...) {
        thrown = std::current_exception();
    }
    co_await remove(holder->name());
    std::rethrow_exception(thrown);
}

awaitable<void> oci_engine::release_fork(std::string id) {
    if (const auto fork = forks_.extract(id)) {
        co_await remove(fork.mapped().holder.name());
    }
}

awaitable<void> oci_engine::remove_unused() {
    catalogue::garbage removed;
    const std::function<void()> remove_unnamed = [&] { removed = images_.remove_unnamed(); };
    co_await offload(remove_unnamed);
    co_await helper_->release_all(removed);
}

} // namespace cofferdam::oci
