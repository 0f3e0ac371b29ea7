// The parts of the Kubernetes engine that need no cluster.

#include "base/digest.hpp"
#include "engine/kubernetes/manifest.hpp"
#include "engine/kubernetes/pod_status.hpp"
#include "engine/make_engine.hpp"
#include "guest/stream_cipher.hpp"
#include "testing/shell.hpp"

#include <boost/asio/io_context.hpp>

using namespace cofferdam;
using namespace testing;

TEST_CASE("the settings reach the pod, and nothing of the command does") {
    options config;
    config.kubernetes.node_selector["pool"] = "a\"b";
    config.kubernetes.tolerations = {"k=v:NoSchedule", "any"};
    config.kubernetes.pull_secrets = {"registry"};
    auto spec = make_spec(request::script("secret-text").env("A", "secret-text").cpus(2).values(), std::nullopt);
    spec.runtime = "gvisor";
    const auto manifest = pod_manifest(spec, {"name", "owner", "1"}, config);
    CHECK_FALSE(contains(manifest, "secret-text"));
    CHECK(shell(R"(jq -c '.spec | .nodeSelector.pool, (.tolerations[] | [.[]]), .imagePullSecrets, .runtimeClassName,
                   .containers[0].resources, [.automountServiceAccountToken, .enableServiceLinks, .activeDeadlineSeconds]')",
                manifest)
              .out ==
          R"("a\"b"
["k","Equal","v","NoSchedule"]
["any","Exists","",""]
[{"name":"registry"}]
"gvisor"
{"limits":{"memory":"536870912","cpu":"2000m"},"requests":{"cpu":"50m","memory":"536870912"}}
[false,false,90300]
)");
}

TEST_CASE("with pull_policy::always the node asks the registry for a pod's image, but not for the guest's") {
    options config;
    const auto policies = [&](const request& req) {
        return shell("jq -c '.spec | [.initContainers[0], .containers[0] | .imagePullPolicy]'",
                     pod_manifest(make_spec(req.values(), std::nullopt), {}, config))
            .out;
    };
    CHECK(policies(request::script("").image("mine")) == "[\"IfNotPresent\",\"IfNotPresent\"]\n");
    config.pull = pull_policy::always;
    CHECK(policies(request::script("").image("mine")) == "[\"IfNotPresent\",\"Always\"]\n");
    CHECK(policies(request::script("")) == "[\"IfNotPresent\",\"IfNotPresent\"]\n");
}

TEST_CASE("a pod may be used until five minutes before the cluster ends it") {
    options config;
    config.engine = engine_kind::kubernetes;
    config.pool.lifetime = std::chrono::milliseconds{1500};
    config.max_timeout = std::chrono::seconds{10};
    asio::io_context context;
    CHECK(make_engine(context.get_executor(), config)->capabilities().max_container_age.value().count() == 12'000);
    CHECK(shell("jq -c '.spec | [.activeDeadlineSeconds, (.initContainers[0] | .name, .command[1])]'",
                pod_manifest(make_spec({}, std::nullopt), {}, config))
              .out == "[312,\"pod-init\",\"pod-init\"]\n");
}

TEST_CASE("a pod's status gives its image, and tells a guest that has exited by itself from one that was ended") {
    const std::string status =
        R"("status": {"containerStatuses": [{"imageID": "id", "state": {"terminated": {"reason": "Completed"}}}]}})";
    CHECK(parse_pod_status('{' + status).image_id == "id");
    CHECK(parse_pod_status('{' + status).completed);
    CHECK_FALSE(parse_pod_status(R"({"metadata": {"deletionTimestamp": "1"}, )" + status).completed);
}

TEST_CASE("the ends of a pod that a test cluster cannot bring about on demand") {
    const auto evicted =
        parse_pod_status(R"({"status": {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}})");
    CHECK(evicted.error.value().code() == errc::evicted);
    CHECK_HAS(evicted.error->what(), "low on memory");
    CHECK_HAS(
        parse_pod_status(R"({"status": {"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled"}}}]}})")
            .error.value()
            .what(),
        "OOMKilled");
    CHECK_FALSE(parse_pod_status("rubbish").running);
}

TEST_CASE("a pod is out of memory only if that has killed its guest") {
    for (const int code : {0, 137}) {
        const auto status = parse_pod_status(R"({"status": {"containerStatuses": [{"state": {"terminated":
            {"reason": "OOMKilled", "exitCode": )" +
                                             std::to_string(code) + "}}}]}}");
        CHECK(status.out_of_memory == (code == 137));
    }
}

TEST_CASE("a pull that timed out may pass, and one of an image that does not exist is final") {
    const auto after_pull_error = [](const std::string& message) {
        return parse_pod_status(R"({"status": {"containerStatuses": [{"state": {"waiting":
            {"reason": "ErrImagePull", "message": ")" +
                                message + "\"}}}]}}");
    };
    CHECK_FALSE(after_pull_error("dial tcp: i/o timeout").error.has_value());
    CHECK_HAS(after_pull_error("dial tcp: i/o timeout").delayed_pull, "i/o timeout");
    CHECK(after_pull_error("registry/toomanyrequests:1: not found").error.value().code() == errc::image_missing);
}

TEST_CASE("OpenSSL reads what the guest's cipher writes, in pieces of any size") {
    const auto key = random_bytes(32);
    const std::string plain(5050, 'x');
    auto bytes = plain;
    guest::stream_cipher cipher{key};
    for (std::size_t offset = 0, size = 1; offset < bytes.size(); offset += size++) {
        cipher.apply(std::span{bytes}.subspan(offset, size));
    }
    CHECK_FALSE(contains(bytes, "xxxxxx"));
    chacha20{key}.apply(bytes);
    CHECK((bytes == plain));
}
