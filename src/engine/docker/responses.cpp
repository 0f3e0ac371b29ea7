#include "engine/docker/responses.hpp"

#include "base/failure.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"

#include <algorithm>
#include <charconv>

namespace cofferdam {
namespace {

bool describes_podman(const boost::json::value& answer) {
    return member(answer, "host").is_object();
}

engine_info read_docker_info(const boost::json::value& answer) {
    engine_info info;
    info.version = text_of(member(answer, "ServerVersion"));
    info.architecture = text_of(member(answer, "Architecture"));
    info.storage_driver = text_of(member(answer, "Driver"));
    info.limits_memory = member(answer, "MemoryLimit") == true;
    info.limits_swap = member(answer, "SwapLimit") == true;
    info.limits_cpu = member(answer, "CpuCfsQuota") == true;
    info.limits_pids = member(answer, "PidsLimit") == true;
    for (const auto& option : items(member(answer, "SecurityOptions"))) {
        const auto text = text_of(option);
        info.filters_system_calls |= text.starts_with("name=seccomp") && !contains(text, "unconfined");
        info.rootless |= text == "name=rootless" || text == "name=userns";
    }
    return info;
}

engine_info read_podman_info(const boost::json::value& answer) {
    const auto& host = member(answer, "host");
    engine_info info;
    info.version = text_of(member(member(answer, "version"), "Version"));
    const auto architecture = text_of(member(host, "arch"));
    info.architecture = architecture == "amd64" ? "x86_64" : architecture;
    info.architecture = architecture == "arm64" ? "aarch64" : info.architecture;
    info.storage_driver = text_of(member(member(answer, "store"), "graphDriverName"));
    info.rootless = member(member(host, "security"), "rootless") == true;
    info.filters_system_calls = member(member(host, "security"), "seccompEnabled") == true;
    // On cgroup v1 a rootless Podman takes the limits, and ignores them.
    const auto has_controller = [&](const char* name) {
        return (!info.rootless || member(host, "cgroupVersion") == "v2") &&
               std::ranges::count(items(member(host, "cgroupControllers")), name, text_of) != 0;
    };
    info.limits_memory = info.limits_swap = has_controller("memory");
    info.limits_cpu = has_controller("cpu");
    info.limits_pids = has_controller("pids");
    return info;
}

/// Returns the 41 of "1.41", or 0 for a version of another form.
int api_minor_version(std::string_view version) {
    int minor = 0;
    if (version.starts_with("1.")) {
        std::from_chars(version.data() + 2, version.data() + version.size(), minor);
    }
    return minor;
}

} // namespace

bool is_podman_info(std::string_view info_json) {
    return describes_podman(parse_json(info_json));
}

engine_info parse_docker_info(std::string_view info_json) {
    const auto answer = parse_json(info_json);
    if (const auto& errors = member(answer, "ServerErrors"); !items(errors).empty()) {
        throw std::runtime_error{one_line(text_of(items(errors).front()))};
    }
    auto info = describes_podman(answer) ? read_podman_info(answer) : read_docker_info(answer);
    if (info.version.empty()) {
        throw std::runtime_error{"its answer is not that of a Docker engine: " + one_line(info_json.substr(0, 200))};
    }
    if (const auto system =
            text_of(describes_podman(answer) ? member(member(answer, "host"), "os") : member(answer, "OSType"));
        system != "linux" || info.architecture != guest_architecture()) {
        throw std::runtime_error{"it runs " + one_line(system + " on " + info.architecture) +
                                 ", and this build's guest needs linux on the CPU architecture " +
                                 std::string{guest_architecture()}};
    }
    return info;
}

docker_network parse_docker_network(std::string_view network_json) {
    const auto answer = parse_json(network_json);
    const auto name = text_of(member(answer, "Name"));
    if (member(answer, "Driver") != "bridge" || name == "bridge") {
        throw failure{errc::invalid_request, "the network " + quote(name) +
                                                 " is not a bridge network of your own; "
                                                 "'cofferdam network create' makes one"};
    }
    docker_network network{text_of(member(answer, "Id")), "host-gateway", member(answer, "Internal") == true};
    // "host-gateway" is the host's address on the default bridge, to which an internal network has no route.
    for (const auto& range : items(member(member(answer, "IPAM"), "Config"))) {
        if (const auto gateway = text_of(member(range, "Gateway")); contains(gateway, ".")) {
            network.gateway = gateway.substr(0, gateway.find('/'));
        }
    }
    return network;
}

std::string negotiate_version(std::string_view version_json) {
    constexpr int oldest_usable = 41; // Docker 20.10, the first with cgroup namespaces.
    constexpr int preferred = 44;
    const auto answer = parse_json(version_json);
    const auto newest = text_of(member(answer, "ApiVersion"));
    if (api_minor_version(newest) < oldest_usable) {
        throw std::runtime_error{"it speaks API version " + quote(newest) + ", and 1.41 (Docker 20.10) is needed"};
    }
    const int oldest_supported = api_minor_version(text_of(member(answer, "MinAPIVersion")));
    return "1." + std::to_string(std::max(oldest_supported, std::min(preferred, api_minor_version(newest))));
}

} // namespace cofferdam
