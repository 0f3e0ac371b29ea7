// Failures on a cluster. These tests need the cluster of scripts/test-cluster.

#include "base/scope_exit.hpp"
#include "cluster/cluster.hpp"

#include <unistd.h>

using namespace testing;

TEST_CASE_FIXTURE(rig,
                  "a pod that is deleted, evicted or cut off in mid-run gives its own error, and the next run works") {
    for (const auto& [action, code, cause] :
         {std::tuple{"kubectl delete pod $pod --wait=false", errc::container_lost, "deleted"},
          {R"(jq -n --arg name $pod '{apiVersion: "policy/v1", kind: "Eviction", metadata: {$name}}' |
              kubectl create --raw /api/v1/namespaces/cofferdam/pods/$pod/eviction -f -)",
           errc::evicted, "Eviction"},
          {"kill -KILL $(proxies_of $host)", errc::attach_failed, "attach"}}) {
        auto command = get<running_command>(runner.async_start(reused("echo -n $HOSTNAME; sleep 29")));
        const auto pod = get<chunk>(command.async_read()).data;
        as_admin(define_proxies_of + ("host=" + std::to_string(::getpid())) + " pod=" + pod + "; " + action);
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

TEST_CASE("a dead owner's kubectl ends, its pod stops by itself, and gc removes that pod and no other") {
    sandbox_rig sandboxed;
    const faulty_kubectl one_pod_a_page{R"( request.target = request.target.replace("limit=100", "limit=1"))"};
    CHECK(output_of(define_proxies_of + ("client=" + one_pod_a_page.config.kubernetes.kubectl) + R"(; set -e
        cofferdam run --engine kubernetes -c 'echo up; sleep 600' </dev/null >out & host=$!
        eventually test -s out; proxy=$(proxies_of $host); kill -KILL $host
        eventually test ! -e /proc/$proxy
        kubectl wait pod $(containers_of $host) --for 'jsonpath={.status.phase}=Succeeded' >&2
        cofferdam gc --engine kubernetes --kubectl $client; none_left $host)") == "removed 1 container\n");
    output_of("grep 'continue=.' " + (one_pod_a_page.files / "requests"));
    sandboxed.sandbox_stdout("true");
}

TEST_CASE("a conflict, throttling, a watch that ends or fails, and a throttled pull only delay a pod") {
    const faulty_kubectl client{R"(
        def waiting(reason, message):
            state = {"waiting": {"reason": reason, "message": message}}
            return json.dumps({"type": "MODIFIED", "object": {"status": {"containerStatuses": [{"state": state}]}}}) + "\n"

        creates = request.method == "POST" and request.target.endswith("/pods")
        if creates and once("conflict"):
            return refusal(409, "Conflict")
        if creates and once("throttled"):
            return 429, "Too many requests"
        # The pod must not be seen to run before the last of the faults.
        if "fieldSelector" in request.target and not os.path.exists("expired"):
            if "watch=" not in request.target:
                return 200, json.dumps({"kind": "PodList", "items": [{}]})
            if once("pull"):
                return 200, waiting("ErrImagePull", "pull QPS exceeded") + waiting("ImagePullBackOff", "Back-off")
            if once("unavailable"):
                return refusal(503, "ServiceUnavailable")
            once("expired")
            return 200, json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}) + "\n")"};
    CHECK(rig{client.config}.run_stdout(fresh("echo ran")) == "ran\n");
    for (const char* fault : {"conflict", "throttled", "pull", "unavailable", "expired"}) {
        CHECK_MESSAGE(client.has(fault), std::string{fault});
    }
}

TEST_CASE("where running out of memory ends the whole pod, runs warn of that, and such an end is out_of_memory") {
    // The pod gets a memory.oom.group that reads 1, and the status that a kubelet reports after such an end.
    const faulty_kubectl client{R"(
        if request.method == "POST" and request.target.endswith("/pods"):
            pod = json.loads(request.body)
            pod["metadata"]["annotations"]["one"] = "1"
            pod["spec"]["containers"][0]["volumeMounts"].append({"name": "v2", "mountPath": "/sys/fs/cgroup"})
            file = {"path": "memory.oom.group", "fieldRef": {"fieldPath": "metadata.annotations['one']"}}
            pod["spec"]["volumes"].append({"name": "v2", "downwardAPI": {"items": [file]}})
            request.body = json.dumps(pod).encode()
        elif request.method == "GET" and "/pods/" in request.target and "/attach" not in request.target:
            state = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
            return 200, json.dumps({"status": {"containerStatuses": [{"state": state}]}}))"};
    rig fixture{client.config};
    auto command = fixture.get<running_command>(fixture.runner.async_start(fresh("echo -n $HOSTNAME; sleep 29")));
    as_admin("kubectl delete pod --wait=false " + fixture.get<chunk>(command.async_read()).data);
    const auto done = fixture.get<result>(command.async_wait());
    CHECK(done.status == status::out_of_memory);
    CHECK(done.oom_killed);
    CHECK(done.warnings.at(0).code == warning_code::oom_ends_container);
}

TEST_CASE("a NetworkPolicy that was opened is restored, and one that is right is left alone") {
    const faulty_kubectl client{" pass"};
    rig{}.run_stdout(fresh("true"));
    as_admin(R"(kubectl patch networkpolicy cofferdam-deny-all --type merge --patch '{"spec": {"egress": [{}]}}')");
    rig{}.run_stdout(fresh("true"));
    CHECK(as_admin("kubectl get networkpolicy cofferdam-deny-all --output 'jsonpath={.spec.egress}'") == "");
    rig{client.config}.run_stdout(fresh("true"));
    CHECK(output_of("awk '/networkpolicies/ { print $1 }' " + (client.files / "requests")) == "GET\n");
}
