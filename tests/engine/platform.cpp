// What is asked of each kind of Docker and Podman, given its answer to `info`. Nothing here needs an engine.

#include "engine/docker/platform.hpp"

#include "engine/docker/errors.hpp"
#include "engine/docker/translation.hpp"
#include "engine/guest_files.hpp"
#include "engine/limits.hpp"
#include "testing/shell.hpp"

using namespace cofferdam;

namespace {

std::string go_architecture() {
    return guest_architecture() == "x86_64" ? "amd64" : "arm64";
}

/// `more` are further members, which override those before them.
docker_platform docker_with(const std::string& more) {
    return parse_docker_info(R"({"ServerVersion": "28", "OSType": "linux", "MemoryLimit": true, "SwapLimit": true,
        "CpuCfsQuota": true, "PidsLimit": true, "CgroupVersion": "2", "Architecture": ")" +
                             std::string{guest_architecture()} + "\", " + more + '}');
}

docker_platform podman_with(const std::string& more) {
    return parse_docker_info(R"({"version": {"Version": "5.4"}, "host": {"os": "linux", "cgroupVersion": "v2",
        "cgroupControllers": ["cpu", "memory", "pids"], "arch": ")" +
                             go_architecture() + "\", " + more + "}}");
}

docker_platform podman_socket() {
    return docker_with(R"("CpuCfsQuota": false, "SwapLimit": false, "Architecture": ")" + go_architecture() + '"');
}

constexpr const char* rootless_podman = R"("security": {"rootless": true, "apparmorEnabled": true})";

container_spec adapted(const docker_platform& platform, const request& req = request::script(""),
                       std::uint32_t workspace_owner = 1234) {
    auto spec = make_spec(req.values(), host_folder{"/work", 1, 2, workspace_owner, workspace_owner});
    require_enforceable(spec, platform.info);
    platform.adapt(spec);
    return spec;
}

std::string flags_for(const docker_platform& platform, const request& req = request::script("")) {
    return join(docker_arguments(adapted(platform, req), {}, platform.dialect));
}

} // namespace

TEST_CASE("Podman is given a writable /dev/shm") {
    CHECK_HAS(flags_for(podman_with(rootless_podman)), "--tmpfs=/dev/shm:rw,nosuid,nodev,noexec,");
}

TEST_CASE("Podman's socket is recognised, also through Docker's client, and is spoken to in Podman's terms") {
    CHECK(docker_with(R"("BuildahVersion": "1.39")").dialect == client_dialect::podman_socket);
    const auto platform = podman_socket();
    CHECK(platform.info.architecture == guest_architecture());
    for (const auto& request_text :
         {flags_for(platform), docker_create_body(adapted(platform), {}, platform.dialect)}) {
        CHECK_HAS(request_text, ",U,notmpcopyup");
        CHECK_FALSE(contains(request_text, "uid="));
        CHECK_FALSE(contains(request_text, "read-only-tmpfs"));
    }
    CHECK(classify_docker_error("no container with name or ID \"x\" found: no such container") ==
          docker_error::container_missing);

    auto spec = adapted(platform);
    spec.mounts["/data"] = host_folder{"/a,rw", 1, 2, 0, 0};
    CHECK_THROWS_WITH(platform.adapt(spec), doctest::Contains("--docker podman"));
}

TEST_CASE("no-new-privileges is left to the guest only where AppArmor turns it against the container") {
    CHECK_FALSE(contains(flags_for(docker_with(R"("DockerRootDir": "/var/snap/docker/common")")), "no-new-privileges"));
    CHECK_FALSE(contains(flags_for(podman_with(R"("security": {"apparmorEnabled": true})")), "no-new-privileges"));
    CHECK_HAS(flags_for(podman_with(rootless_podman)), "no-new-privileges");
    CHECK_HAS(flags_for(docker_with(R"("SecurityOptions": ["name=apparmor"])")), "no-new-privileges");
}

TEST_CASE("under SELinux a workspace is copied") {
    CHECK(adapted(docker_with(R"("SecurityOptions": ["name=selinux"])")).workspace_copied);
    CHECK(adapted(podman_with(R"("security": {"selinuxEnabled": true})")).workspace_copied);
    CHECK_FALSE(adapted(podman_with(R"("security": {})")).workspace_copied);
}

TEST_CASE("on a rootless engine commands do not take the workspace owner's ids, which it may not have") {
    for (const auto& platform :
         {podman_with(rootless_podman), docker_with(R"("SecurityOptions": ["name=rootless"])")}) {
        const auto spec = adapted(platform, request::script(""), 1'500'000);
        CHECK(spec.user.uid == 1000);
        CHECK(spec.user.gid == 1000);
        CHECK(spec.workspace_copied);
    }
    CHECK(adapted(docker_with(R"("Name": "")"), request::script(""), 1'500'000).user.uid == 1'500'000);
}

TEST_CASE("Podman is never sent a pids limit of 0") {
    const auto unlimited = request::script("").pids(std::nullopt);
    CHECK_HAS(flags_for(podman_with(rootless_podman), unlimited), "--pids-limit=4194304");
    CHECK_HAS(docker_create_body(adapted(podman_socket(), unlimited), {}, client_dialect::podman_socket),
              R"("PidsLimit":4194304)");
    CHECK_FALSE(contains(flags_for(podman_with(R"("cgroupControllers": ["cpu", "memory"])"), unlimited), "pids-limit"));
    CHECK_HAS(flags_for(docker_with(R"("Name": "")"), unlimited), "--pids-limit=0");
}

TEST_CASE("what a rootless Podman lacks is named, with its remedy") {
    for (const auto& [lack, remedy] :
         {std::pair{R"("cgroupControllers": ["memory", "pids"])", "'Delegate=cpu memory pids'"},
          {R"("cgroupVersion": "v1")", "needs cgroup v2"},
          {R"("idMappings": {"uidmap": [{"container_id": 0, "host_id": 1600, "size": 1}]})", "--add-subuids"}}) {
        const auto platform = podman_with(std::string{rootless_podman} + ", " + lack);
        CHECK_THROWS_WITH(adapted(platform), doctest::Contains(remedy));
    }
}
