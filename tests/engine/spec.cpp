// A container's hardening is data, and everything that an engine or a guest is told follows from it.

#include "engine/spec.hpp"

#include "connection/container_starter.hpp"
#include "engine/docker/translation.hpp"
#include "engine/kubernetes/manifest.hpp"
#include "testing/shell.hpp"

#include <algorithm>
#include <array>

using namespace cofferdam;

namespace {

/// A field of the hardening, with the text that it puts into each translation. That is empty where a translation has no
/// setting for the field.
struct hardening_field {
    bool container_hardening::* flag; ///< Null for a protection that every container has.
    std::string_view docker;
    std::string_view podman;
    std::string_view api;
    std::string_view pod;
    std::string_view guest;
};

constexpr auto hardening_fields = std::to_array<hardening_field>({
    {&container_hardening::non_root, "", "", "", R"("runAsNonRoot":true)", "non-root"},
    {nullptr, "--cap-drop=ALL", "--cap-drop=ALL", R"("CapDrop":["ALL"])", R"("drop":["ALL"])", "no-capabilities"},
    {&container_hardening::no_new_privileges, "--security-opt=no-new-privileges", "--security-opt=no-new-privileges",
     R"("SecurityOpt":["no-new-privileges"])", R"("allowPrivilegeEscalation":false)", "no-new-privileges"},
    {&container_hardening::read_only_root, "--read-only=true", "--read-only=true, --read-only-tmpfs=false",
     R"("ReadonlyRootfs":true)", R"("readOnlyRootFilesystem":true)", "read-only-root"},
    {nullptr, "", "", "", R"("seccompProfile":{"type":"RuntimeDefault"})", ""},
    {nullptr, "--ipc=private", "--ipc=private", R"("IpcMode":"private")", "", ""},
    {nullptr, "--cgroupns=private", "--cgroupns=private", R"("CgroupnsMode":"private")", "", ""},
    {nullptr, ",nosuid,", ",nosuid,", ",nosuid,", "", ""},
    {nullptr, ",nodev,", ",nodev,", ",nodev,", "", ""},
    {nullptr, "--log-driver=none", "--log-driver=none", R"("LogConfig":{"Type":"none"})", "", ""},
    {nullptr, "--no-healthcheck", "--no-healthcheck", R"("Healthcheck":{"Test":["NONE"]})", "", ""},
    {nullptr, "--init=false", "--init=false", R"("Init":false)", "", ""},
    {nullptr, "", "", "", R"("automountServiceAccountToken":false)", ""},
    {nullptr, "--env=HTTP_PROXY=", "--http-proxy=false", "", R"("enableServiceLinks":false)", ""},
    {nullptr, "", "", "", R"("dnsPolicy":"None")", ""},
});
static_assert(sizeof(container_hardening) + std::ranges::count(hardening_fields, nullptr, &hardening_field::flag) ==
                  hardening_fields.size(),
              "every field needs a row");

std::string guest_checks(const container_spec& spec, bool isolated) {
    const auto setup = make_guest_setup(spec, isolated);
    return std::string{setup.expect_non_root ? "non-root " : ""} +
           (setup.expect_no_capabilities ? "no-capabilities " : "") +
           (setup.expect_no_new_privileges ? "no-new-privileges " : "") +
           (setup.expect_read_only_root ? "read-only-root " : "");
}

/// Returns the translations of `spec`, in the order of `hardening_field`.
std::array<std::string, 5> translations_of(const container_spec& spec) {
    return {join(docker_arguments(spec, {})), join(docker_arguments(spec, {}, client_dialect::podman)),
            docker_create_body(spec, {}), pod_manifest(spec, {}, {}), guest_checks(spec, true)};
}

} // namespace

TEST_CASE("each field of the hardening changes every translation that supports it, and no other") {
    const auto hardened_spec = make_spec({}, std::nullopt);
    const auto hardened = translations_of(hardened_spec);
    for (const auto& field : hardening_fields) {
        if (field.flag == nullptr) {
            continue;
        }
        auto spec = hardened_spec;
        spec.hardening.*field.flag = false;
        const auto relaxed = translations_of(spec);
        const std::array expected{field.docker, field.podman, field.api, field.pod, field.guest};
        for (std::size_t i = 0; i < expected.size(); ++i) {
            if (expected[i].empty()) {
                CHECK(relaxed[i] == hardened[i]);
            } else {
                CHECK_HAS(hardened[i], expected[i]);
                CHECK_MESSAGE(!contains(relaxed[i], expected[i]), relaxed[i]);
            }
        }
    }
}

TEST_CASE("the constant protections stay when all the others are off") {
    auto spec = make_spec({}, std::nullopt);
    for (const auto hardening : {container_hardening{}, container_hardening{false, false, false}}) {
        spec.hardening = hardening;
        const auto translations = translations_of(spec);
        for (const auto& field : hardening_fields) {
            const std::array expected{field.docker, field.podman, field.api, field.pod, field.guest};
            for (std::size_t i = 0; i < expected.size() && field.flag == nullptr; ++i) {
                CHECK_HAS(translations[i], expected[i]);
            }
        }
    }
}

TEST_CASE("a guest on the host expects no hardening") {
    CHECK(guest_checks(make_spec({}, std::nullopt), false) == "");
}
