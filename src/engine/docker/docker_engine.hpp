#pragma once

#include "base/failure.hpp"
#include "engine/docker/translation.hpp"
#include "engine/engine.hpp"
#include "engine/guest_files.hpp"

namespace cofferdam {

inline constexpr const char* default_docker_socket = "/var/run/docker.sock";

/// `options::docker_host`, or else DOCKER_HOST, or else empty.
std::string docker_address(const options& settings);

struct docker_network {
    std::string id;
    std::string gateway;
    bool internal = false;
};

/// Reads the JSON of `docker network inspect`. Throws `errc::invalid_request` unless it is a bridge of the user's own.
docker_network parse_docker_network(std::string_view json);

/// What the two ways of reaching Docker have in common.
class docker_engine : public engine, public std::enable_shared_from_this<docker_engine> {
public:
    docker_engine(executor strand, const options& settings);

    [[nodiscard]] bool isolates() const final { return true; }
    [[nodiscard]] bool mounts_local_paths() const final { return address_.empty() || address_.starts_with("unix://"); }
    [[nodiscard]] bool keeps_user_ids() const final { return !rootless_; }
    awaitable<engine_info> probe() final;
    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) final;
    awaitable<void> repair(container_spec spec, std::string words, clock::time_point attempt) final;
    awaitable<std::vector<std::string>> find_leftovers() final;
    awaitable<container_exit> remove(std::string name) final;
    awaitable<std::string> create_network(std::string name) final;

    /// A failure is not reported: the container may have ended by itself, and `remove` has the last word.
    awaitable<void> kill(std::string name);

    [[nodiscard]] clock::time_point stop_deadline() const { return after(stop_timeout_); }

protected:
    [[nodiscard]] const executor& strand() const { return strand_; }
    /// Empty for the default.
    [[nodiscard]] const std::string& address() const { return address_; }
    [[nodiscard]] client_dialect dialect() const { return dialect_; }
    void set_address(std::string found) { address_ = std::move(found); }

    // These throw, with the engine's own words, what the engine refuses.

    /// The JSON of `docker info`.
    virtual awaitable<std::string> fetch_info(clock::time_point deadline) = 0;
    virtual awaitable<std::shared_ptr<container>> open(container_spec spec, container_identity identity,
                                                       clock::time_point deadline) = 0;
    virtual awaitable<void> deliver(guest_delivery delivery, container_identity identity,
                                    clock::time_point deadline) = 0;
    virtual awaitable<std::vector<listed_container>> list(clock::time_point deadline) = 0;
    /// Its JSON.
    virtual awaitable<std::string> inspect_network(std::string name, clock::time_point deadline) = 0;
    virtual awaitable<void> add_internal_network(std::string name, clock::time_point deadline) = 0;
    virtual awaitable<void> send_kill(std::string name, clock::time_point deadline) = 0;
    virtual awaitable<void> force_removal(std::string name, clock::time_point deadline) = 0;

private:
    awaitable<docker_network> find_network(std::string name, clock::time_point deadline);
    awaitable<void> install_guest(std::string image);

    executor strand_;
    std::string address_;
    std::chrono::milliseconds probe_timeout_;
    std::chrono::milliseconds start_timeout_;
    std::chrono::milliseconds stop_timeout_;
    std::string owner_ = this_owner();

    client_dialect dialect_ = client_dialect::docker;
    bool rootless_ = false;

    bool installing_ = false;
    clock::time_point installed_at_ = clock::time_point::min();
    watchers installation_;
};

/// Reads the JSON of `docker info` or `podman info`. Throws if it does not describe an engine that the guest can run
/// on.
engine_info parse_docker_info(std::string_view json);

} // namespace cofferdam
