// Failures on a cluster. These tests need the cluster of scripts/test-cluster.

#include "base/scope_exit.hpp"
#include "testing/sandbox_rig.hpp"

#include <unistd.h>

using namespace testing;

namespace {

std::string as_admin(const std::string& script) {
    return output_of("set -e; export KUBECONFIG=$ADMIN_KUBECONFIG; " + script);
}

} // namespace

TEST_CASE_FIXTURE(rig,
                  "a pod that is deleted, evicted or cut off in mid-run gives its own error, and the next run works") {
    for (const auto& [action, code, cause] :
         {std::tuple{"kubectl delete pod $pod --wait=false", errc::container_lost, "deleted"},
          {R"(jq -n --arg name $pod '{apiVersion: "policy/v1", kind: "Eviction", metadata: {$name}}' |
              kubectl create --raw /api/v1/namespaces/cofferdam/pods/$pod/eviction -f -)",
           errc::evicted, "Eviction"},
          {"kill -KILL $(pgrep -P $host -f \"attach $pod\")", errc::attach_failed, "attach"}}) {
        auto command = get<running_command>(runner.async_start(reused("echo -n $HOSTNAME; sleep 29")));
        const auto pod = get<chunk>(command.async_read()).data;
        as_admin("host=" + std::to_string(::getpid()) + " pod=" + pod + "; " + action);
        const auto done = get<result>(command.async_wait());
        CHECK_MESSAGE(done.code == code, done.error);
        CHECK_HAS(done.error, cause);
        CHECK(done.out.data == pod);
    }
    CHECK(run_stdout(reused("echo next")) == "next\n");
}

TEST_CASE("a pod that no node takes is unschedulable") {
    auto config = test_options();
    config.kubernetes.node_selector["no-such"] = "label";
    config.kubernetes.schedule_timeout = 2s;
    const auto done = rig{config}.run(fresh("true"));
    CHECK(done->code == errc::unschedulable);
    CHECK_HAS(done->error, "node affinity/selector");
}

TEST_CASE_FIXTURE(rig, "an image that cannot be pulled, and a full quota") {
    const auto missing = run(fresh("true").image("localhost:1/absent"));
    CHECK(missing->code == errc::image_missing);
    CHECK_HAS(missing->error, "localhost:1/absent");

    const scope_exit remove_quota{[] { shell("KUBECONFIG=$ADMIN_KUBECONFIG kubectl delete quota none"); }};
    as_admin("kubectl create quota none --hard pods=0; kubectl wait quota none --for 'jsonpath={.status.hard.pods}=0'");
    const auto refused = run(fresh("true"));
    CHECK(refused->code == errc::quota_exceeded);
    CHECK_HAS(refused->error, "exceeded quota");
}

TEST_CASE("a dead owner's pod stops by itself, and gc removes it and no other") {
    sandbox_rig sandboxed;
    CHECK(output_of(R"(set -e
        cofferdam run --engine kubernetes -c 'echo up; sleep 600' </dev/null >out & host=$!
        eventually test -s out; kill -KILL $host
        kubectl wait pod $(containers_of $host) --for 'jsonpath={.status.phase}=Succeeded' >&2
        cofferdam gc --engine kubernetes; none_left $host)") == "removed 1 container\n");
    sandboxed.sandbox_stdout("true");
}
