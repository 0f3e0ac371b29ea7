// Failures on a cluster. These tests need the cluster of scripts/test-cluster.

#include "base/scope_exit.hpp"
#include "testing/sandbox_rig.hpp"

#include <unistd.h>

using namespace testing;

namespace {

std::string as_admin(const std::string& script) {
    return output_of("set -e; export KUBECONFIG=$ADMIN_KUBECONFIG; " + script);
}

/// Returns options whose kubectl first runs `script`, in `client_folder`.
options with_kubectl_script(const folder& client_folder, const std::string& script) {
    auto config = test_options();
    config.kubernetes.kubectl =
        client_folder.write("client", "#!/bin/bash\ncd " + client_folder.path() + script + "\nexec kubectl \"$@\"\n");
    return config;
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

TEST_CASE("a conflict, a watch that ends and a throttled pull only delay a pod") {
    const folder client_folder;
    rig fixture{with_kubectl_script(client_folder, R"sh(
        once() { mkdir $1 2>/dev/null; }
        waiting() { jq -nc --arg reason $1 --arg message "$2" '.status.containerStatuses[0].state.waiting = {$reason, $message}'; }
        if [[ $1 == create ]] && once conflict; then
            echo 'Error from server (Conflict): Operation cannot be fulfilled on resourcequotas "q"' >&2; exit 1
        elif [[ $* == *--watch* ]] && once throttled; then
            waiting ErrImagePull 'pull QPS exceeded'; waiting ImagePullBackOff 'Back-off pulling image "x"'; exit
        fi)sh")};
    CHECK(fixture.run_stdout(fresh("echo ran")) == "ran\n");
    CHECK(std::filesystem::exists(client_folder / "conflict"));
    CHECK(std::filesystem::exists(client_folder / "throttled"));
}

TEST_CASE("where running out of memory ends the whole pod, runs warn of that, and such an end is out_of_memory") {
    const folder client_folder;
    // The pod gets a memory.oom.group that reads 1, and the status that a kubelet reports after such an end.
    rig fixture{with_kubectl_script(client_folder, R"sh(
        if [[ $1 == create ]]; then
            jq '.metadata.annotations.one = "1" | .spec.containers[0].volumeMounts += [{name: "v2", mountPath: "/sys/fs/cgroup"}]
                | .spec.volumes += [{name: "v2", downwardAPI: {items: [
                    {path: "memory.oom.group", fieldRef: {fieldPath: "metadata.annotations['\''one'\'']"}}]}}]' | kubectl "$@"
            exit
        elif [[ $* == 'get pod '*--output=json ]]; then
            jq -n '.status.containerStatuses[0].state.terminated = {reason: "OOMKilled", exitCode: 137}'; exit
        fi)sh")};
    auto command = fixture.get<running_command>(fixture.runner.async_start(fresh("echo -n $HOSTNAME; sleep 29")));
    as_admin("kubectl delete pod --wait=false " + fixture.get<chunk>(command.async_read()).data);
    const auto done = fixture.get<result>(command.async_wait());
    CHECK(done.status == status::out_of_memory);
    CHECK(done.oom_killed);
    CHECK(done.warnings.at(0).code == warning_code::oom_ends_container);
}

TEST_CASE("a pod is removed although kubectl's preferences make it ask first") {
    const folder client_folder;
    // This is how a kubectl with those preferences answers when nobody is there to ask.
    rig fixture{with_kubectl_script(client_folder, R"(
        [[ " $* " == *" delete "* && $KUBERC != off ]] && echo "deletion is cancelled" && exit)")};
    const auto pod = fixture.run_stdout(fresh("echo -n $HOSTNAME"));
    fixture.settle();
    CHECK(as_admin("kubectl get pod --ignore-not-found --output=name " + pod) == "");
}
