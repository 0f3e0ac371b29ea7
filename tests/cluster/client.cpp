// How the engine reaches the API server. These tests need the cluster of scripts/test-cluster.

#include "base/text.hpp"
#include "cluster/cluster.hpp"

#include <algorithm>

#include <unistd.h>

using namespace testing;

TEST_CASE("a runner's pods share one kubectl, which has no port and no file, and ends with the runner") {
    const auto in_host = [](const std::string& script) {
        return output_of(define_proxies_of + ("set -e; host=" + std::to_string(::getpid())) + '\n' + script);
    };
    std::string proxy;
    {
        sandbox_rig box;
        CHECK(box.run_stdout(reused("echo second pod")) == "second pod\n");
        CHECK(in_host("proxies_of $host | wc -l; pgrep -c -P $host -x kubectl || :") == "1\n0\n");
        proxy = one_line(in_host("proxies_of $host"));
        CHECK(in_host("ss --no-header --listening --processes | awk '/pid=" + proxy + ",/ { print $1 }'") == "u_str\n");
        in_host("socket=$(grep -zoP '^--unix-socket=\\K.*' /proc/" + proxy + "/cmdline | tr -d '\\0')\n" +
                "[[ $socket == /*/socket && ! -e ${socket%/*} ]]");
        CHECK(in_host("grep -zc ^KUBERC=off /proc/" + proxy + "/environ") == "1\n");
    }
    output_of("eventually test ! -e /proc/" + proxy);
}

TEST_CASE("a host that is killed while its kubectl starts leaves no process and no folder") {
    output_of(R"sh(set -e
        printf '%s\n' '#!/bin/bash' '[[ $1 == proxy ]] || exec kubectl "$@"' 'echo $$ >pid; exec sleep 600' >client
        chmod +x client; mkdir temporary
        TMPDIR=$PWD/temporary cofferdam run --engine kubernetes --kubectl ./client --probe-timeout 5m -c true </dev/null &
        eventually test -s pid
        made=$(echo temporary/cofferdam-kubectl-*)
        [[ $(stat --format %a $made) == 700 ]]
        kill -KILL $!
        eventually test ! -e /proc/$(<pid)
        eventually test ! -e $made)sh");
}

TEST_CASE("the namespace is the option's, or else the context's, or else the default one") {
    // The account has no rights in the other namespaces, and so the refusal names them.
    CHECK(output_of(R"sh(set -e
        cp $KUBECONFIG config; export KUBECONFIG=config
        kubectl config set-context named --cluster test --user test --namespace of-context >&2
        kubectl config set-context plain --cluster test --user test >&2
        for choice in '--context named' '--context named --namespace of-option' '--context plain'; do
            cofferdam run --engine kubernetes $choice -c true 2>&1 </dev/null | grep -oP 'in the namespace "\K[^"]*'
        done)sh") == "of-context\nof-option\ndefault\n");
}

TEST_CASE("a kubeconfig that does not work gives its reason") {
    const auto error_after = [](const std::string& change) {
        return shell("cp $KUBECONFIG config; export KUBECONFIG=config; kubectl config " + change +
                     " >/dev/null; cofferdam run --engine kubernetes --context test -c true")
            .err;
    };
    CHECK_HAS(error_after("set-cluster test --server https://127.0.0.1:1"), "connection refused");
    CHECK_HAS(error_after("set-credentials test --token wrong"), "Unauthorized");
    CHECK_HAS(error_after("delete-context test"), R"(context "test" does not exist)");
}

TEST_CASE("credentials that expire are read again, and the pods that are attached go on") {
    const faulty_kubectl client{R"(
        if os.path.exists("expired") and open("starts").readline() == f"{os.getpid()}\n":
            return refusal(401, "Unauthorized"))"};
    sandbox_rig box{fresh(""), {}, client.config};
    client.files.write("expired", "");
    CHECK(box.run_stdout(fresh("echo new")) == "new\n");
    CHECK(box.sandbox_stdout("echo old") == "old\n");
    CHECK(std::ranges::count(client.files.read("starts"), '\n') == 2);
}

TEST_CASE("an attach that is refused gives the API server's reason") {
    const faulty_kubectl client{R"(
        if "/attach" in request.target:
            return refusal(403, "NoAttaching"))"};
    const auto done = rig{client.config}.run(fresh("true"));
    CHECK(done->code == errc::attach_failed);
    CHECK_HAS(done->error, "NoAttaching");
}

TEST_CASE("an idle pod's connection has a heartbeat, which does not reach the guest") {
    const faulty_kubectl client{" pass"};
    sandbox_rig box{fresh(""), {}, client.config};
    box.until_exists(client.files / "heartbeat");
    CHECK(box.sandbox_stdout("echo alive") == "alive\n");
}
