#pragma once

#include "base/async_mutex.hpp"
#include "base/guarded_path.hpp"
#include "engine/docker/image_events.hpp"
#include "engine/docker/responses.hpp"
#include "engine/docker/snapshot_format.hpp"
#include "engine/docker/translation.hpp"
#include "engine/engine.hpp"
#include "engine/guest_files.hpp"

namespace cofferdam {

inline constexpr const char* default_docker_socket = "/var/run/docker.sock";

/// Returns `options::docker_host`, or else DOCKER_HOST, or else an empty string.
std::string docker_address(const options& config);

std::shared_ptr<engine> make_docker_cli_engine(const executor& strand, const options& config);
std::shared_ptr<engine> make_docker_api_engine(const executor& strand, const options& config);

/// The logic that the two Docker engines share. A subclass only carries the requests, by the client or by the API.
class docker_engine : public engine, public image_store, public std::enable_shared_from_this<docker_engine> {
public:
    docker_engine(executor strand, const options& config);

    [[nodiscard]] engine_capabilities capabilities() const final {
        return {.mounts_local_paths = address_.empty() || address_.starts_with("unix://"),
                .changes_memory_limits = !platform_.is_podman() && platform_.info.limits_swap,
                .mounts_without_atime = !platform_.is_podman()};
    }
    void adapt(container_spec& spec) const final { platform_.adapt(spec); }
    // Another kernel may be that of gVisor or Kata, which apply limits from outside. Docker's own account has to do
    // then, but Podman's is not reliable enough.
    [[nodiscard]] bool shows_limits(const container_spec& spec, bool same_kernel) const final {
        return same_kernel || (platform_.is_podman() && spec.runtime.empty());
    }
    awaitable<engine_info> probe() final;
    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) final;
    awaitable<start_failure> on_failed_start(const container_spec& spec, std::string message,
                                             clock::time_point attempted_at) final;
    awaitable<std::vector<std::string>> find_leftovers() final;
    awaitable<container_exit> remove(std::string name) final;
    awaitable<std::string> create_network(std::string name, bool connects_peers) final;
    awaitable<std::string> change_memory_limit(std::string name, std::uint64_t memory) final;
    image_store* images() final { return this; }

    awaitable<std::optional<stored_image>> find_image(std::string name) final;
    clock::time_point last_image_change() final;
    awaitable<void> pull_image(operation& op, std::string name, line_handler on_progress) final;
    awaitable<void> build_image(operation& op, const options& config, std::string name, std::string base,
                                std::string& log) final;
    awaitable<std::string> import_image(operation& op, image_source source, line_handler on_progress) final;
    awaitable<void> remove_image_name(std::string name) final;
    awaitable<std::string> save_snapshot(std::string container_name, std::string name,
                                         std::optional<std::string> home) final;
    awaitable<std::vector<stored_image>> list_snapshots() final;
    awaitable<bool> remove_image(std::string id) final;
    awaitable<std::string> save_for_fork(std::string container_name, bool has_writable_root) final;
    awaitable<void> release_fork(std::string id) final;
    awaitable<void> remove_unused() final;

    /// Implements `container::kill`. A failure is ignored: the container may have ended by itself, and `remove` reports
    /// one that is still there.
    awaitable<void> kill(std::string name);
    /// Implements `container::image_id`.
    awaitable<std::string> image_id_of(std::string name, clock::time_point deadline);

    [[nodiscard]] std::chrono::milliseconds stop_timeout() const { return stop_timeout_; }

protected:
    [[nodiscard]] const executor& strand() const { return strand_; }
    /// Returns the engine's address, which is empty for the default.
    [[nodiscard]] const std::string& address() const { return address_; }
    void set_address(std::string address) { address_ = std::move(address); }
    [[nodiscard]] client_dialect dialect() const { return platform_.dialect; }
    /// Returns the first number of the engine's version, or 0 if it has none.
    [[nodiscard]] long major_version() const { return std::strtol(platform_.info.version.c_str(), nullptr, 10); }
    [[nodiscard]] const std::string& client_program() const { return client_program_; }

    /// Returns the client and the global options that make it reach this engine.
    [[nodiscard]] virtual std::vector<std::string> client_command() const = 0;

    // The requests. If the engine refuses one, it throws an exception with the engine's message.

    /// Returns the JSON of `docker info`.
    virtual awaitable<std::string> fetch_info(clock::time_point deadline) = 0;
    /// Creates a container, attaches to it and starts it.
    virtual awaitable<std::shared_ptr<container>> run_container(container_spec spec, container_identity identity,
                                                                clock::time_point deadline) = 0;
    virtual awaitable<void> create_container(container_spec spec, container_identity identity,
                                             clock::time_point deadline) = 0;
    /// Starts a container that has only been created, and waits for its end.
    virtual awaitable<void> run_to_end(std::string name, clock::time_point deadline) = 0;
    /// Lists the containers that have `owner_label`.
    virtual awaitable<std::vector<listed_container>> list_containers(clock::time_point deadline) = 0;
    /// Returns the JSON of `docker KIND inspect`, for a "container", an "image" or a "network".
    virtual awaitable<std::string> inspect(std::string kind, std::string name, clock::time_point deadline) = 0;
    /// `peers_value` is that of `peers_option`.
    virtual awaitable<void> add_internal_network(std::string name, std::string peers_value,
                                                 clock::time_point deadline) = 0;
    virtual awaitable<void> send_memory_limit(std::string name, std::string memory, clock::time_point deadline) = 0;
    virtual awaitable<void> send_kill(std::string name, clock::time_point deadline) = 0;
    virtual awaitable<void> force_removal(std::string name, clock::time_point deadline) = 0;
    /// Pauses the container, saves it as an image, and returns that image's id.
    virtual awaitable<std::string> commit(snapshot_plan plan, clock::time_point deadline) = 0;
    /// Unpacks a tar archive into the `folder` of a container that has only been created.
    virtual awaitable<void> copy_into(std::string name, std::string folder, std::string archive,
                                      clock::time_point deadline) = 0;
    /// Returns the ids of the images that have `label`, which is NAME or NAME=VALUE. An id may be repeated.
    virtual awaitable<std::vector<std::string>> list_labelled_images(std::string label, clock::time_point deadline) = 0;
    /// Removes an image without force, and keeps its parents.
    virtual awaitable<void> delete_image(std::string id, clock::time_point deadline) = 0;

private:
    /// Puts the guest program into its volume through a container of `image`, unless that is done since `missing_at`.
    awaitable<void> install_guest(std::string image, clock::time_point missing_at);
    /// Completes `plan` for a container, and saves its root file system by that. Returns the image's id.
    awaitable<std::string> save_root(std::string container_name, snapshot_plan plan, clock::time_point deadline);
    /// Saves the image `base` with `home` as its `saved_home_file`, through a new container of this `identity`.
    awaitable<std::string> save_with_home(std::string base, std::string home, container_identity identity,
                                          snapshot_plan plan);
    /// Removes the image `id` if it is that of a fork which nobody needs, and then its parents likewise. Never throws.
    awaitable<void> free_forks_from(std::string id);
    awaitable<docker_network> find_network(std::string name, clock::time_point deadline);
    /// Returns the path of the engine's socket, or an empty string if it has another kind of address.
    [[nodiscard]] std::string local_socket() const;
    [[nodiscard]] failure missing_image(const std::string& image) const;

    executor strand_;
    std::string client_program_;
    std::string address_;
    std::chrono::milliseconds probe_timeout_;
    std::chrono::milliseconds start_timeout_;
    std::chrono::milliseconds stop_timeout_;
    std::chrono::milliseconds pull_timeout_;
    std::chrono::milliseconds snapshot_timeout_;
    guarded_path socket_guard_{"the engine's socket", local_socket()};
    image_events image_events_;
    std::string owner_ = this_owner();

    docker_platform platform_; ///< The probe sets it.

    bool has_forked_ = false;
    std::set<std::string> forks_in_use_;   ///< The ids of the images that `save_for_fork` has committed.
    std::set<std::string> released_forks_; ///< Those that are released, and that a later image has kept.

    async_mutex install_mutex_;
    clock::time_point installed_at_ = clock::time_point::min();
};

} // namespace cofferdam
