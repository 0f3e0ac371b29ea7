// The protections of a pod. These tests need the cluster of scripts/test-cluster, whose namespace enforces the
// restricted Pod Security Standard, and where nothing enforces a NetworkPolicy.

#include "testing/sandbox_rig.hpp"
#include "testing/server.hpp"

using namespace testing;

TEST_CASE_FIXTURE(sandbox_rig, "a pod is hardened, and its output is not readable in the node's log") {
    CHECK(
        sandbox_stdout(
            R"(whoami; awk '/^(CapEff|NoNewPrivs|Seccomp):/ { print $2 }' /proc/self/status; ls /run/secrets/* 2>/dev/null
                  find / -xdev -writable ! -type l 2>/dev/null | sort | xargs; git init -q . && git status -s)") ==
        "agent\n0000000000000000\n1\n2\n/home/agent /tmp /var/tmp\n");
    CHECK(run_in_sandbox(fresh("head -c 65M /dev/zero >/tmp/big"))->exit_code == 1);
    sandbox_stdout("yes plain-text | head -n 9999");
    const auto name = one_line(own_containers());
    const auto log = output_of("cat /var/log/pods/*" + name + "*/sandbox/0.log");
    CHECK(log.size() > 99'999);
    CHECK_FALSE(contains(log, "plain-text"));
    CHECK(output_of("kubectl get networkpolicy cofferdam-deny-all -o json | jq -c '.spec | [.policyTypes, .ingress, "
                    ".egress]'") == "[[\"Ingress\",\"Egress\"],null,null]\n");
}

TEST_CASE("the guest keeps commands from another pod, unless that gap is accepted") {
    auto config = test_options();
    config.kubernetes.accepted_gaps = {"network-policy", "pids"};
    sandbox_rig open{fresh(""), {}, config};
    sandbox_rig closed;
    const auto* serve =
        "python3 -m http.server 8000 >/dev/null 2>&1 & until curl -so /dev/null localhost:8000; do sleep .1; done; ";
    const auto open_address = one_line(open.sandbox_stdout(serve + std::string{"hostname -i"}));
    const auto closed_address =
        one_line(closed.sandbox_stdout(serve + std::string{"awk '/cofferdam/ { print $1 }' /etc/hosts"}));
    CHECK(open.sandbox_stdout("id -u") == "1000\n");
    const auto reaches = [](const std::string& address) { return "curl -so /dev/null -m 1 " + address + ":8000"; };
    CHECK(shell(reaches(open_address)).code == 0);
    CHECK(shell(reaches(closed_address)).code != 0);
    CHECK(open.run_in_sandbox(fresh(reaches(open_address)))->succeeded());
    CHECK_FALSE(closed.run_in_sandbox(fresh(reaches(open_address)))->succeeded());
    CHECK(closed.sandbox_stdout(R"(python3 -c '
from socket import *
for attempt in (lambda: socket(AF_INET, SOCK_DGRAM), lambda: socket(AF_INET6), lambda: socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"eth0")):
    try: attempt()
    except OSError as error: print(error.errno)')") == "13\n97\n1\n");
    open.get<sync_report>(open.test_sandbox.async_close());
}

TEST_CASE_FIXTURE(one_container_rig, "the tunnel, streaming and the pids limit work in a pod") {
    const server api;
    const auto bridged = [&](std::string script) { return reused(std::move(script)).api_bridge(api.url).pids(20); };
    auto command = get<running_command>(runner.async_start(
        bridged(R"(curl -s -H "Authorization: Bearer $COFFERDAM_API_TOKEN" $COFFERDAM_API_URL/a; cat)")));
    CHECK(get<chunk>(command.async_read()).data == "GET /a\n");
    command.close_input();
    CHECK(get<result>(command.async_wait()).succeeded());
    CHECK(run(bridged(R"(exec python3 -c '
import os, time
n = 0
try:
    while n < 99: os.fork() or time.sleep(20); n += 1
except OSError: print(n, flush=True); os.kill(-1, 9)')"))
              ->out.data == "18\n");
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE("a fork of a pod has its files, and one of a writable root is refused") {
    const folder work;
    work.write("host", "workspace\n");
    sandbox_rig box{fresh("").workspace(work.path())};
    box.sandbox_stdout("echo home >~/file; echo tmp >/tmp/file");
    auto forked = box.get<sandbox>(box.test_sandbox.async_fork());
    REQUIRE(forked.error() == "");
    auto branch = std::move(forked).take_value();
    const auto done = box.finish(box.begin_deferred(branch.async_run(fresh("cat ~/file /tmp/file host; rm host"))));
    CHECK(stdout_of(done) == "home\ntmp\nworkspace\n");
    CHECK(box.get<sync_report>(branch.async_close()).error == "");
    CHECK(box.sandbox_stdout("cat host") == "workspace\n");

    auto writable = box.runner.make_sandbox(fresh("").writable_root());
    CHECK(box.get<sandbox>(writable.async_fork()).code == errc::invalid_request);
}

TEST_CASE("doctor reports each gap") {
    const auto report = output_of("cofferdam doctor --engine kubernetes --accept-gap pids");
    for (const char* line : {"ok    network-policy", "note  pids: accepted", "ok    oom-group", "note  node's log"}) {
        CHECK_HAS(report, line);
    }
}

TEST_CASE("a chosen user needs the pids gap accepted, and root needs a namespace that allows it") {
    const auto without_gap = rig{}.run(fresh("true").user("nobody"));
    CHECK(without_gap->code == errc::limit_unenforceable);
    CHECK_HAS(without_gap->error, "--accept-gap pids");
    auto config = test_options();
    config.kubernetes.accepted_gaps = {"pids"};
    rig fixture{config};
    CHECK(fixture.run_stdout(fresh("whoami").user("nobody")) == "nobody\n");
    CHECK_HAS(fixture.run(fresh("true").user("root"))->error, "violates PodSecurity");
}
