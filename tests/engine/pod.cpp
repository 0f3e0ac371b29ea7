// The parts of the Kubernetes engine that need no cluster.

#include "engine/kubernetes/pod.hpp"

#include "base/digest.hpp"
#include "guest/stream_cipher.hpp"
#include "testing/shell.hpp"

using namespace cofferdam;
using namespace testing;

TEST_CASE("the settings reach the pod, and nothing of the command does") {
    options settings;
    settings.kubernetes.node_selector["pool"] = "a\"b";
    settings.kubernetes.tolerations = {"k=v:NoSchedule", "any"};
    settings.kubernetes.pull_secrets = {"registry"};
    auto spec = make_spec(request::script("secret-text").env("A", "secret-text").cpus(2).values(), std::nullopt);
    spec.runtime = "gvisor";
    const auto manifest = pod_manifest(spec, {"name", "owner", "1"}, settings, 77);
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

TEST_CASE("the ends of a pod that a test cluster cannot bring about on demand") {
    const auto evicted =
        read_pod(R"({"status": {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}})");
    CHECK(evicted.fault.value().code() == errc::evicted);
    CHECK_HAS(evicted.fault->what(), "low on memory");
    CHECK_HAS(read_pod(R"({"status": {"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled"}}}]}})")
                  .fault.value()
                  .what(),
              "OOMKilled");
    CHECK_FALSE(read_pod("rubbish").running);
}

TEST_CASE("OpenSSL reads what the guest's cipher writes, in pieces of any size") {
    const auto key = random_bytes(32);
    const std::string plain(5050, 'x');
    auto bytes = plain;
    guest::stream_cipher cipher{key};
    for (std::size_t at = 0, size = 1; at < bytes.size(); at += size++) {
        cipher.apply(std::span{bytes}.subspan(at, size));
    }
    CHECK_FALSE(contains(bytes, "xxxxxx"));
    chacha20{key}.apply(bytes);
    CHECK((bytes == plain));
}
