#include "engine/docker_engine.hpp"

#include "engine/direct_channel.hpp"
#include "support/background.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

#include <cstdlib>

namespace cofferdam {
namespace {

std::string address_from(const options& settings) {
    const char* variable = std::getenv("DOCKER_HOST");
    return settings.docker_host.empty() && variable != nullptr ? variable : settings.docker_host;
}

failure missing_image(const std::string& image) {
    const auto remedy = image == default_image
                            ? std::string{"build it with 'cofferdam image build'"}
                            : "get it with 'docker pull " + image +
                                  "', or build the sandbox image under that name with 'cofferdam image build --image " +
                                  image + "'";
    return {errc::image_missing, "the image " + quote(image) + " is not on the engine: " + remedy};
}

} // namespace

engine_info parse_docker_info(std::string_view json) {
    const auto all = parse_json(json);
    if (const auto& errors = member(all, "ServerErrors"); !items(errors).empty()) {
        throw std::runtime_error{one_line(text_of(items(errors).front()))};
    }
    engine_info info;
    info.version = text_of(member(all, "ServerVersion"));
    info.architecture = text_of(member(all, "Architecture"));
    info.storage_driver = text_of(member(all, "Driver"));
    if (info.version.empty()) {
        throw std::runtime_error{"its answer is not that of a Docker engine: " + one_line(json.substr(0, 200))};
    }
    if (const auto system = text_of(member(all, "OSType"));
        system != "linux" || info.architecture != guest_architecture()) {
        throw std::runtime_error{"it runs " + one_line(system + " on " + info.architecture) +
                                 ", and this build's guest needs linux on the CPU architecture " +
                                 std::string{guest_architecture()}};
    }
    info.limits_memory = member(all, "MemoryLimit") == true;
    info.limits_swap = member(all, "SwapLimit") == true;
    info.limits_cpu = member(all, "CpuCfsQuota") == true;
    info.limits_pids = member(all, "PidsLimit") == true;
    for (const auto& option : items(member(all, "SecurityOptions"))) {
        const auto text = text_of(option);
        info.filters_system_calls |= text.starts_with("name=seccomp") && !contains(text, "unconfined");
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
    : strand_(std::move(strand)), address_(address_from(settings)), probe_timeout_(settings.probe_timeout),
      start_timeout_(settings.start_timeout), stop_timeout_(settings.stop_timeout) {}

awaitable<engine_info> docker_engine::probe() {
    try {
        const auto json = co_await fetch_info(after(probe_timeout_));
        co_return parse_docker_info(json);
    } catch (const std::exception& thrown) {
        throw failure{errc::engine_unavailable,
                      std::string{"no usable Docker engine: "} + thrown.what() +
                          " (Install Docker, start it with 'sudo systemctl start docker', and join the 'docker' group; "
                          "or point DOCKER_HOST at an engine.)"};
    }
}

awaitable<std::shared_ptr<container>> docker_engine::start(container_spec spec, clock::time_point deadline) {
    if (spec.workspace && !mounts_local_paths()) {
        throw failure{errc::invalid_request, "a workspace needs an engine on this machine: the one at " +
                                                 quote(address_) + " would mount a folder of its own"};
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
    if (contains(words, "No such image") || contains(words, "Unable to find image")) {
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
        throw contains(*refusal, "No such image")
            ? missing_image(image)
            : failure{errc::start_failed, "cannot deliver the guest to the engine: " + *refusal};
    }
}

awaitable<std::vector<std::string>> docker_engine::find_leftovers() {
    const auto all = co_await list(stop_deadline());
    std::vector<std::string> names;
    const std::function<void()> look_up_owners = [&] {
        channel_offer::remove_abandoned();
        for (const auto& found : all) {
            if (is_leftover(found, owner_, std::chrono::system_clock::now())) {
                names.push_back(found.identity.name);
            }
        }
    };
    co_await offload(look_up_owners);
    co_return names;
}

awaitable<void> docker_engine::kill(std::string name) {
    try {
        co_await send_kill(std::move(name), stop_deadline());
    } catch (const std::exception&) {
        co_return;
    }
}

awaitable<ending> docker_engine::remove(std::string name) {
    const auto deadline = stop_deadline();
    for (std::chrono::milliseconds pause{25};; pause = std::min(pause * 2, std::chrono::milliseconds{800})) {
        std::string words;
        try {
            co_await force_removal(name, deadline);
            co_return ending{true, {}};
        } catch (const std::exception& thrown) {
            words = thrown.what();
        }
        if (contains(words, "No such container")) {
            co_return ending{true, {}};
        }
        // The engine's own removal of an exited container is under way.
        if (!contains(words, "already in progress") || clock::now() + pause >= deadline) {
            co_return ending{false, words};
        }
        co_await sleep_for(pause);
    }
}

} // namespace cofferdam
