#include "engine/docker/docker_engine.hpp"

#include "base/background.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/direct_channel.hpp"
#include "engine/docker/errors.hpp"
#include "engine/docker/probe_errors.hpp"
#include "engine/image_name.hpp"

#include <algorithm>
#include <cstdlib>

namespace cofferdam {

std::string docker_address(const options& config) {
    const char* variable = std::getenv("DOCKER_HOST");
    return config.docker_host.empty() && variable != nullptr ? variable : config.docker_host;
}

docker_engine::docker_engine(executor strand, const options& config)
    : strand_(std::move(strand)), client_program_(config.docker_program), address_(docker_address(config)),
      probe_timeout_(config.probe_timeout), start_timeout_(config.start_timeout), stop_timeout_(config.stop_timeout),
      pull_timeout_(config.pull_timeout), snapshot_timeout_(config.snapshot_timeout) {}

std::string docker_engine::local_socket() const {
    constexpr std::string_view scheme = "unix://";
    if (address_.empty()) {
        return default_docker_socket;
    }
    return address_.starts_with(scheme) ? address_.substr(scheme.size()) : "";
}

clock::time_point docker_engine::last_image_change() {
    // Another client, such as Podman's, need not use the socket.
    return image_events_.last_change(client_program_ == "docker" ? local_socket() : "");
}

failure docker_engine::missing_image(const std::string& image) const {
    const bool podman = dialect() == client_dialect::podman;
    const std::string client = podman ? "podman" : "docker";
    const auto remedy = same_image_name(image, default_image)
                            ? std::string{"build it with 'cofferdam image build"} + (podman ? " --docker podman" : "") +
                                  "' or runner::async_build_image"
                            : "get it with '" + client + " pull " + image +
                                  "', or have it pulled with '--pull missing' or options::pull";
    return {errc::image_missing, "the image " + quote(image) + " is not on the engine: " + remedy};
}

awaitable<engine_info> docker_engine::probe() {
    const auto began = clock::now();
    try {
        const auto answer = co_await fetch_info(after(probe_timeout_));
        platform_ = parse_docker_info(answer);
        co_return platform_.info;
    } catch (const std::exception& thrown) {
        throw explain_docker_probe(thrown, std::chrono::ceil<std::chrono::milliseconds>(clock::now() - began),
                                   probe_timeout_);
    }
}

awaitable<std::shared_ptr<container>> docker_engine::start(container_spec spec, clock::time_point deadline) {
    if (spec.network != "none" && platform_.is_podman()) {
        throw failure{errc::invalid_request,
                      "a Docker network needs Docker; on Podman, use the API bridge or the allow-list"};
    }
    std::vector<run_warning> warnings;
    if (spec.network != "none") {
        // The container joins by id, because the name may come to mean another network after this check.
        const auto network = co_await find_network(spec.network, deadline);
        if (network.gateway.empty()) {
            warnings.push_back({warning_code::no_host_address, no_gateway_warning(spec.network)});
        }
        spec.network = network.id;
        spec.host_address = network.gateway;
    }
    auto identity = new_identity(owner_);
    auto started = co_await run_container(std::move(spec), std::move(identity), deadline);
    started->add_warnings(warnings);
    co_return started;
}

awaitable<docker_network> docker_engine::find_network(std::string name, clock::time_point deadline) {
    try {
        const auto answer = co_await inspect("network", name, deadline);
        co_return parse_docker_network(answer);
    } catch (const std::exception& thrown) {
        if (classify_docker_error(thrown, docker_error::network_missing) == docker_error::network_missing) {
            throw failure{errc::invalid_request,
                          "there is no network " + quote(name) + "; 'cofferdam network create' makes one"};
        }
        throw;
    }
}

awaitable<std::string> docker_engine::create_network(std::string name, bool connects_peers) {
    const auto deadline = after(start_timeout_);
    const std::string peers_value = connects_peers ? "true" : "false";
    try {
        co_await add_internal_network(name, peers_value, deadline);
    } catch (const std::exception& thrown) {
        if (classify_docker_error(thrown, docker_error::other, docker_error::network_exists) !=
            docker_error::network_exists) {
            throw;
        }
    }
    const auto network = co_await find_network(name, deadline);
    if (!network.internal) {
        throw failure{errc::invalid_request, "the network " + quote(name) + " exists already, and is not internal"};
    }
    if (network.connects_peers != connects_peers) {
        throw failure{errc::invalid_request,
                      "the network " + quote(name) + " exists already, and its containers " +
                          (connects_peers ? "do not reach" : "reach") +
                          " each other; remove it with 'docker network rm', or ask for the same"};
    }
    co_return network.gateway;
}

awaitable<start_failure> docker_engine::on_failed_start(const container_spec& spec, std::string message,
                                                        clock::time_point attempted_at) {
    auto reason = co_await engine::on_failed_start(spec, message, attempted_at);
    reason.fault = classify_docker_start_error(spec, message);
    if (classify_docker_error(message) == docker_error::image_missing) {
        reason.error = missing_image(spec.image);
    } else if (const auto* limit = find_limit_without_controller(message)) {
        reason.error = limit->unenforceable_by(platform_.info);
    }
    // Installing the guest only when a start finds it missing costs the usual start nothing.
    if (reason.fault == start_fault::guest_missing) {
        co_await install_guest(spec.image, attempted_at);
    }
    co_return reason;
}

awaitable<void> docker_engine::install_guest(std::string image, clock::time_point missing_at) {
    const auto identity = new_identity(owner_);
    std::optional<std::string> refusal;
    {
        async_lock lock{install_mutex_, strand_};
        co_await lock.acquire();
        if (installed_at_ >= missing_at) {
            co_return;
        }
        try {
            auto installer = make_guest_installer(image);
            adapt(installer.spec);
            const auto deadline = after(start_timeout_);
            co_await create_container(installer.spec, identity, deadline);
            co_await copy_into(identity.name, std::string{guest_folder}, std::move(installer.archive), deadline);
            co_await run_to_end(identity.name, deadline);
            installed_at_ = clock::now();
        } catch (const std::exception& thrown) {
            refusal = thrown.what();
        }
    }
    co_await remove(identity.name);
    if (refusal) {
        throw classify_docker_error(*refusal) == docker_error::image_missing
            ? missing_image(image)
            : failure{errc::start_failed, "cannot deliver the guest to the engine: " + *refusal};
    }
}

awaitable<std::vector<std::string>> docker_engine::find_leftovers() {
    auto containers = co_await list_containers(after(stop_timeout_));
    const std::function<void()> remove_sockets = channel_listener::remove_abandoned;
    co_await offload(remove_sockets);
    co_return co_await leftovers_among(std::move(containers), owner_);
}

awaitable<void> docker_engine::kill(std::string name) {
    try {
        co_await send_kill(std::move(name), after(stop_timeout_));
    } catch (const std::exception&) {
        co_return;
    }
}

awaitable<std::string> docker_engine::change_memory_limit(std::string name, std::uint64_t memory) {
    try {
        co_await send_memory_limit(std::move(name), std::to_string(memory), after(stop_timeout_));
    } catch (const std::exception& thrown) {
        co_return "the engine said: " + one_line(thrown.what());
    }
    co_return std::string{};
}

awaitable<std::string> docker_engine::image_id_of(std::string name, clock::time_point deadline) {
    try {
        const auto answer = co_await inspect("container", std::move(name), deadline);
        co_return text_of(member(parse_json(answer), "Image"));
    } catch (const std::exception&) {
        co_return std::string{};
    }
}

awaitable<container_exit> docker_engine::remove(std::string name) {
    const auto deadline = after(stop_timeout_);
    for (std::chrono::milliseconds delay{25};; delay = std::min(delay * 2, std::chrono::milliseconds{800})) {
        std::string message;
        auto error = docker_error::other;
        try {
            co_await force_removal(name, deadline);
            co_return container_exit{true, {}};
        } catch (const std::exception& thrown) {
            message = thrown.what();
            error = classify_docker_error(thrown, docker_error::container_missing, docker_error::removal_in_progress);
        }
        if (error == docker_error::container_missing) {
            co_return container_exit{true, {}};
        }
        // It is worth trying again only while the engine is removing the exited container by itself.
        if (error != docker_error::removal_in_progress || clock::now() + delay >= deadline) {
            co_return container_exit{false, message};
        }
        co_await sleep_for(delay);
    }
}

} // namespace cofferdam
