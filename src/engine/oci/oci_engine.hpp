#pragma once

#include "base/guarded_path.hpp"
#include "engine/oci/container.hpp"
#include "engine/oci/platform.hpp"

namespace cofferdam::oci {

/// Has crun or runc run each container, on an overlay of layers from a store of its own. There is no daemon.
class oci_engine final : public engine, public image_store {
public:
    oci_engine(executor strand, const options& config);

    [[nodiscard]] engine_capabilities capabilities() const override;
    void adapt(container_spec& spec) const override;
    [[nodiscard]] bool shows_limits(const container_spec& /*spec*/, bool /*same_kernel*/) const override {
        return true;
    }
    awaitable<engine_info> probe() override;
    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) override;
    awaitable<std::vector<std::string>> find_leftovers() override;
    awaitable<container_exit> remove(std::string name) override;
    awaitable<std::string> change_memory_limit(std::string name, std::uint64_t memory) override;
    image_store* images() override { return this; }

    // Defined in oci_images.cpp.
    awaitable<std::optional<stored_image>> find_image(std::string name) override;
    clock::time_point last_image_change() override;
    awaitable<void> pull_image(operation& op, std::string name, line_handler on_progress) override;
    awaitable<void> build_image(operation& op, const options& config, std::string name, std::string base,
                                std::string& log) override;
    awaitable<std::string> import_image(operation& op, image_source source, line_handler on_progress) override;
    awaitable<void> remove_image_name(std::string name) override;
    awaitable<std::string> save_snapshot(std::string container_name, std::string name,
                                         std::optional<std::string> home) override;
    awaitable<std::vector<stored_image>> list_snapshots() override;
    awaitable<bool> remove_image(std::string id) override;
    awaitable<std::string> save_for_fork(std::string container_name, bool has_writable_root) override;
    awaitable<void> release_fork(std::string id) override;
    awaitable<void> remove_unused() override;

private:
    /// An image that only this engine knows, for as long as a fork needs it.
    struct fork_image {
        layer_store::work_folder holder;
        image_record record;
    };

    /// Throws if no container can have what `spec` asks for.
    void require_possible(const container_spec& spec) const;
    /// Writes the container's work folder. `made` is set as soon as that exists. Blocks.
    void prepare(container_spec spec, container_identity identity, std::optional<image_record> image,
                 const platform& machine, std::optional<prepared_container>& made) const;
    /// Throws if the container has ended.
    std::shared_ptr<oci_container> running(const std::string& name);
    /// Has `holder` hold the container's present root, and returns that as an image without an id.
    awaitable<image_record> save_root(std::string container_name, const layer_store::work_folder& holder,
                                      bool is_writable);
    awaitable<void> publish_snapshot(const layer_store::work_folder& holder, std::string container_name,
                                     std::string name, const std::optional<std::string>& home, std::string& id);

    executor strand_;
    options config_;
    std::shared_ptr<helper> helper_;
    const catalogue& images_ = helper_->images();
    guarded_path store_guard_{"the image store", images_.store().path()};
    std::string owner_ = this_owner();
    std::shared_ptr<const platform> platform_ = std::make_shared<platform>(); ///< A probe replaces it.
    std::map<std::string, std::weak_ptr<oci_container>> containers_;
    std::size_t containers_after_pruning_ = 0;
    std::map<std::string, fork_image> forks_; ///< By their ids.
    std::int64_t names_version_ = 0;
    clock::time_point names_changed_at_;
};

} // namespace cofferdam::oci
