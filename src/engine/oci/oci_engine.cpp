#include "engine/oci/oci_engine.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "engine/direct_channel.hpp"
#include "engine/image_name.hpp"
#include "engine/oci/translation.hpp"
#include "protocol/codec.hpp"

namespace cofferdam::oci {
namespace {

failure missing_from_store(const std::string& image, const std::string& store) {
    const auto otherwise = same_image_name(image, default_image)
                               ? "build it with 'cofferdam image build --engine oci'"
                               : "have it pulled with '--pull missing' or options::pull";
    return {errc::image_missing, "the image " + quote(image) + " is not in the oci engine's store " + quote(store) +
                                     ": take it from Docker or Podman with " + "'cofferdam image import --engine oci " +
                                     image + "', add '--archive FILE' to take it from a file, or " + otherwise};
}

} // namespace

oci_engine::oci_engine(executor strand, const options& config)
    : strand_(std::move(strand)), config_(config),
      helper_(std::make_shared<helper>(catalogue{image_store_path(config.image_store)}, config.stop_timeout)) {}

engine_capabilities oci_engine::capabilities() const {
    return {.mounts_local_paths = true,
            .delivers_generated_files = true,
            .always_allows_root = !platform_->has_one_id(),
            .changes_memory_limits = platform_->info.limits_swap,
            .mounts_without_atime = true};
}

void oci_engine::adapt(container_spec& spec) const {
    if (spec.network != "none") {
        throw failure{errc::invalid_request,
                      "a Docker network needs Docker; on the oci engine, use the API bridge or the allow-list"};
    }
    if (platform_->info.rootless) {
        spec.adapt_to_shifted_ids();
    }
    spec.limits_swap = platform_->info.limits_swap;
    // With this setting, AppArmor stacks crun's profile on the container's. The guest makes the setting itself.
    spec.hardening.no_new_privileges = platform_->apparmor_profile.empty();
    // The option has chosen the runtime's program, and both that the engine takes can do everything.
    spec.runtime.clear();
}

awaitable<engine_info> oci_engine::probe() {
    try {
        auto found = co_await inspect_platform(config_.runtime, after(config_.probe_timeout));
        const std::function<void()> open_store = [&] { images_.open(found.ids); };
        co_await offload(open_store);
        platform_ = std::make_shared<platform>(std::move(found));
    } catch (const probe_failure&) {
        throw;
    } catch (const std::exception& thrown) {
        throw probe_failure{probe_fault::other, std::string{"the oci engine cannot be used: "} + thrown.what()};
    }
    helper_->set_ids(platform_->ids);
    co_return platform_->info;
}

void oci_engine::require_possible(const container_spec& spec) const {
    if (platform_->has_one_id() && spec.separate_guest_user) {
        throw failure{errc::limit_unenforceable,
                      "clean isolation needs two users, and your account has no subordinate ids. " +
                          std::string{subordinate_ids_remedy} + ", or use fresh or reuse"};
    }
    if (platform_->has_one_id() && !platform_->is_crun && spec.user.uid != 0) {
        throw failure{errc::start_failed, "your account has no subordinate ids, so runc can have no user but root. " +
                                              std::string{subordinate_ids_remedy} + ", or install crun"};
    }
}

void oci_engine::prepare(container_spec spec, container_identity identity, std::optional<image_record> image,
                         const platform& machine, std::optional<prepared_container>& made) const {
    const auto& store = images_.store();
    {
        const auto locked = store.lock_for_reading();
        image = image ? std::move(image) : images_.find(spec.image);
        if (!image) {
            throw missing_from_store(spec.image, store.path());
        }
        made = {store.use_work_folder(identity.name), *image, {}};
        store.hold(made->folder, image->layers);
        images_.mark_as_used(*image, made->folder);
    }
    const auto& folder = made->folder;
    auto env = apply_image(spec, *image, [&] { return read_image_accounts(store, image->layers); });
    made->scratch = spec.scratch;
    add_network_files(spec);
    for (auto& file : spec.files) {
        if (file.host_path.empty()) {
            file.host_path = folder / file.path.substr(file.path.rfind('/') + 1);
            layer_store::write_new_file(file.host_path, file.content);
        }
    }
    const bundle described{std::move(spec), std::move(identity), std::move(env), images_.guest_folder()};
    std::string launch;
    protocol::put_all(launch, make_launch(described, *image, machine).fields());
    layer_store::write_new_file(folder / "launch", launch);
    layer_store::write_new_file(folder / "config.json", runtime_config(described, machine));
}

awaitable<std::shared_ptr<container>> oci_engine::start(container_spec spec, clock::time_point deadline) {
    require_possible(spec);
    const auto fork = forks_.find(spec.image);
    auto image = fork != forks_.end() ? std::optional{fork->second.record} : std::nullopt;
    const auto machine = platform_;
    std::optional<prepared_container> made;
    const auto identity = new_identity(owner_);
    std::exception_ptr thrown;
    try {
        const std::function<void()> write_folder = [&] {
            prepare(std::move(spec), identity, std::move(image), *machine, made);
        };
        co_await offload(write_folder);
        auto started = std::make_shared<oci_container>(strand_, helper_, *made, config_.stop_timeout);
        if (containers_.size() >= 2 * containers_after_pruning_) {
            std::erase_if(containers_, [](const auto& entry) { return entry.second.expired(); });
            containers_after_pruning_ = containers_.size();
        }
        containers_[started->name()] = started;
        co_await started->wait_for_limits(deadline);
        co_return started;
    } catch (...) {
        thrown = std::current_exception();
    }
    if (made) {
        co_await remove(identity.name);
    }
    std::rethrow_exception(thrown);
}

std::shared_ptr<oci_container> oci_engine::running(const std::string& name) {
    auto found = containers_[name].lock();
    return found ? found : throw std::runtime_error{"the container has ended"};
}

awaitable<std::vector<std::string>> oci_engine::find_leftovers() {
    std::vector<std::string> abandoned;
    const std::function<void()> look = [&] {
        channel_listener::remove_abandoned();
        abandoned = layer_store::names_in(images_.store() / "work");
        std::erase_if(abandoned, [this](const auto& name) { return !images_.store().is_abandoned(name); });
    };
    co_await offload(look);
    // The others are the folders of imports, snapshots and forks.
    const auto others =
        std::ranges::partition(abandoned, [](const auto& name) { return name.starts_with("cofferdam-"); });
    co_await helper_->release_all(std::vector(others.begin(), others.end()));
    abandoned.erase(others.begin(), others.end());
    co_return abandoned;
}

awaitable<container_exit> oci_engine::remove(std::string name) {
    const auto problem = co_await helper_->release(std::move(name));
    co_return container_exit{problem.empty(), problem};
}

awaitable<std::string> oci_engine::change_memory_limit(std::string name, std::uint64_t memory) {
    try {
        const auto target = running(name);
        co_await target->ask("memory " + std::to_string(memory), after(config_.stop_timeout));
    } catch (const std::exception& thrown) {
        co_return "the runtime said: " + one_line(thrown.what());
    }
    co_return std::string{};
}

} // namespace cofferdam::oci
