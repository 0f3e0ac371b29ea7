#include "engine/docker/docker_engine.hpp"

#include "base/background.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/direct_channel.hpp"

#include <algorithm>
#include <cstdlib>

namespace cofferdam {
namespace {

failure missing_image(const std::string& image) {
    const auto remedy = image == default_image
                            ? std::string{"build it with 'cofferdam image build' or runner::async_build_image"}
                            : "get it with 'docker pull " + image +
                                  "', or build the sandbox image under that name with 'cofferdam image build --image " +
                                  image + "'";
    return {errc::image_missing, "the image " + quote(image) + " is not on the engine: " + remedy};
}

bool is_podman(const boost::json::value& info) {
    return member(info, "host").is_object();
}

bool lacks_image(std::string_view words) {
    return contains(words, "No such image") || contains(words, "Unable to find image") ||
           contains(words, "image not known");
}

engine_info read_docker(const boost::json::value& all) {
    engine_info info;
    info.version = text_of(member(all, "ServerVersion"));
    info.architecture = text_of(member(all, "Architecture"));
    info.storage_driver = text_of(member(all, "Driver"));
    info.limits_memory = member(all, "MemoryLimit") == true;
    info.limits_swap = member(all, "SwapLimit") == true;
    info.limits_cpu = member(all, "CpuCfsQuota") == true;
    info.limits_pids = member(all, "PidsLimit") == true;
    for (const auto& option : items(member(all, "SecurityOptions"))) {
        const auto text = text_of(option);
        info.filters_system_calls |= text.starts_with("name=seccomp") && !contains(text, "unconfined");
        info.rootless |= text == "name=rootless" || text == "name=userns";
    }
    return info;
}

engine_info read_podman(const boost::json::value& all) {
    const auto& host = member(all, "host");
    engine_info info;
    info.version = text_of(member(member(all, "version"), "Version"));
    const auto architecture = text_of(member(host, "arch"));
    info.architecture = architecture == "amd64" ? "x86_64" : architecture;
    info.architecture = architecture == "arm64" ? "aarch64" : info.architecture;
    info.storage_driver = text_of(member(member(all, "store"), "graphDriverName"));
    info.rootless = member(member(host, "security"), "rootless") == true;
    info.filters_system_calls = member(member(host, "security"), "seccompEnabled") == true;
    // On cgroup v1 a rootless Podman takes the limits, and ignores them.
    const auto controls = [&](const char* name) {
        return (!info.rootless || member(host, "cgroupVersion") == "v2") &&
               std::ranges::count(items(member(host, "cgroupControllers")), name, text_of) != 0;
    };
    info.limits_memory = info.limits_swap = controls("memory");
    info.limits_cpu = controls("cpu");
    info.limits_pids = controls("pids");
    return info;
}

} // namespace

std::string docker_address(const options& settings) {
    const char* variable = std::getenv("DOCKER_HOST");
    return settings.docker_host.empty() && variable != nullptr ? variable : settings.docker_host;
}

engine_info parse_docker_info(std::string_view json) {
    const auto all = parse_json(json);
    if (const auto& errors = member(all, "ServerErrors"); !items(errors).empty()) {
        throw std::runtime_error{one_line(text_of(items(errors).front()))};
    }
    auto info = is_podman(all) ? read_podman(all) : read_docker(all);
    if (info.version.empty()) {
        throw std::runtime_error{"its answer is not that of a Docker engine: " + one_line(json.substr(0, 200))};
    }
    if (const auto system = text_of(is_podman(all) ? member(member(all, "host"), "os") : member(all, "OSType"));
        system != "linux" || info.architecture != guest_architecture()) {
        throw std::runtime_error{"it runs " + one_line(system + " on " + info.architecture) +
                                 ", and this build's guest needs linux on the CPU architecture " +
                                 std::string{guest_architecture()}};
    }
    return info;
}

docker_network parse_docker_network(std::string_view json) {
    const auto all = parse_json(json);
    const auto name = text_of(member(all, "Name"));
    if (member(all, "Driver") != "bridge" || name == "bridge") {
        throw failure{errc::invalid_request, "the network " + quote(name) +
                                                 " is not a bridge network of your own; "
                                                 "'cofferdam network create' makes one"};
    }
    docker_network found{text_of(member(all, "Id")), "host-gateway", member(all, "Internal") == true};
    // "host-gateway" is the host's address on the default bridge, to which an internal network has no route.
    for (const auto& range : items(member(member(all, "IPAM"), "Config"))) {
        if (const auto gateway = text_of(member(range, "Gateway")); contains(gateway, ".")) {
            found.gateway = gateway.substr(0, gateway.find('/'));
        }
    }
    return found;
}

docker_engine::docker_engine(executor strand, const options& settings)
    : strand_(std::move(strand)), address_(docker_address(settings)), probe_timeout_(settings.probe_timeout),
      start_timeout_(settings.start_timeout), stop_timeout_(settings.stop_timeout) {}

awaitable<engine_info> docker_engine::probe() {
    try {
        const auto json = co_await fetch_info(after(probe_timeout_));
        auto info = parse_docker_info(json);
        dialect_ = is_podman(parse_json(json)) ? client_dialect::podman : client_dialect::docker;
        rootless_ = info.rootless;
        co_return info;
    } catch (const std::exception& thrown) {
        throw failure{errc::engine_unavailable,
                      std::string{"no usable Docker engine: "} + thrown.what() +
                          " (Install Docker, start it with 'sudo systemctl start docker', and join the 'docker' group; "
                          "or point DOCKER_HOST at an engine.)"};
    }
}

awaitable<std::shared_ptr<container>> docker_engine::start(container_spec spec, clock::time_point deadline) {
    if (spec.network != "none" && dialect_ == client_dialect::podman) {
        throw failure{errc::invalid_request,
                      "a Docker network needs Docker; on Podman, use the API bridge or the allow-list"};
    }
    if (spec.network != "none") {
        // By its id, since a name may come to mean another.
        const auto network = co_await find_network(spec.network, deadline);
        spec.network = network.id;
        spec.host_address = network.gateway;
    }
    auto identity = new_identity(owner_);
    co_return co_await open(std::move(spec), std::move(identity), deadline);
}

awaitable<docker_network> docker_engine::find_network(std::string name, clock::time_point deadline) {
    try {
        const auto json = co_await inspect_network(name, deadline);
        co_return parse_docker_network(json);
    } catch (const std::exception& thrown) {
        if (contains(thrown.what(), "not found") || contains(thrown.what(), "No such network")) {
            throw failure{errc::invalid_request,
                          "there is no network " + quote(name) + "; 'cofferdam network create' makes one"};
        }
        throw;
    }
}

awaitable<std::string> docker_engine::create_network(std::string name) {
    const auto deadline = after(start_timeout_);
    try {
        co_await add_internal_network(name, deadline);
    } catch (const std::exception& thrown) {
        if (!contains(thrown.what(), "already exists")) {
            throw;
        }
    }
    const auto network = co_await find_network(name, deadline);
    if (!network.internal) {
        throw failure{errc::invalid_request, "the network " + quote(name) + " exists already, and is not internal"};
    }
    co_return network.gateway;
}

awaitable<void> docker_engine::repair(container_spec spec, std::string words, clock::time_point attempt) {
    if (lacks_image(words)) {
        throw missing_image(spec.image);
    }
    // The guest is installed when a start finds it missing, which costs the usual start nothing.
    if (!contains(words, guest_folder) && !contains(words, guest_volume())) {
        throw failure{errc::start_failed,
                      "the container did not start: " + (words.empty() ? "no reason given" : words)};
    }
    const auto wake = std::make_shared<event>(strand_);
    while (installing_) {
        installation_.add(wake);
        co_await wake->wait();
    }
    if (installed_at_ < attempt) {
        co_await install_guest(spec.image);
    }
}

awaitable<void> docker_engine::install_guest(std::string image) {
    auto identity = new_identity(owner_);
    auto delivery = make_guest_delivery(image);
    const auto name = identity.name;
    std::optional<std::string> refusal;
    installing_ = true;
    try {
        co_await deliver(std::move(delivery), std::move(identity), after(start_timeout_));
        installed_at_ = clock::now();
    } catch (const std::exception& thrown) {
        refusal = thrown.what();
    }
    installing_ = false;
    installation_.notify();
    co_await remove(name);
    if (refusal) {
        throw lacks_image(*refusal)
            ? missing_image(image)
            : failure{errc::start_failed, "cannot deliver the guest to the engine: " + *refusal};
    }
}

awaitable<std::vector<std::string>> docker_engine::find_leftovers() {
    auto all = co_await list(stop_deadline());
    const std::function<void()> tidy = channel_offer::remove_abandoned;
    co_await offload(tidy);
    co_return co_await leftovers_among(std::move(all), owner_);
}

awaitable<void> docker_engine::kill(std::string name) {
    try {
        co_await send_kill(std::move(name), stop_deadline());
    } catch (const std::exception&) {
        co_return;
    }
}

awaitable<container_exit> docker_engine::remove(std::string name) {
    const auto deadline = stop_deadline();
    for (std::chrono::milliseconds pause{25};; pause = std::min(pause * 2, std::chrono::milliseconds{800})) {
        std::string words;
        try {
            co_await force_removal(name, deadline);
            co_return container_exit{true, {}};
        } catch (const std::exception& thrown) {
            words = thrown.what();
        }
        if (contains(words, "No such container")) {
            co_return container_exit{true, {}};
        }
        // The engine's own removal of an exited container is under way.
        if (!contains(words, "already in progress") || clock::now() + pause >= deadline) {
            co_return container_exit{false, words};
        }
        co_await sleep_for(pause);
    }
}

} // namespace cofferdam
