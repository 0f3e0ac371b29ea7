// What runs can do under clean isolation.

#include "testing/rig.hpp"
#include "testing/server.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

using namespace testing;

TEST_CASE_FIXTURE(rig, "tenants share one container, and do ordinary work in it without privileges") {
    const auto first = run_stdout(cleaned("echo $HOSTNAME"));
    CHECK(run_stdout(cleaned(R"(set -e; echo $HOSTNAME >/dev/stdout; whoami; git init -q r; echo 1 >~/x
        cp /bin/true /tmp/true; /tmp/true; cat /dev/stdin /proc/self/environ >/dev/null
        python3 -c 'import multiprocessing as m, socket; m.Pool(2).map(abs, [1]); socket.getaddrinfo("localhost", 1)'
        node -e 'require("fs").readFile("/etc/passwd", () => {})'
        awk '/^(CapEff|CapPrm|CapAmb|NoNewPrivs)/ { printf "%d", $2 }' /proc/self/status)")) == first + "agent\n0001");
    CHECK(run_stdout(cleaned("echo $HOSTNAME")) == first);
}

TEST_CASE_FIXTURE(rig, "under clean, a verdict belongs to its own run") {
    const auto limited = [](const char* script) { return cleaned(script).memory(64UL << 20U); };
    CHECK(run(limited("exec tail /dev/zero"))->status == status::out_of_memory);
    CHECK(run(limited("trap '' TERM; sleep 99 & wait").timeout(100ms).termination_grace(50ms))->status ==
          status::timed_out);
    const auto next = run(limited("kill -KILL $$"));
    CHECK(next->status == status::signaled);
    CHECK_FALSE(next->oom_killed);
    CHECK(next->peak_memory_bytes < 30UL << 20U);
}

TEST_CASE_FIXTURE(rig, "files, stdin and streaming work under clean") {
    const auto done = run(cleaned("cat in - >out; stat -c %U in").file("in", "a").input("b").collect("out"));
    CHECK(stdout_of(done) == "agent\n");
    CHECK(done->files.at("out") == "ab");

    // A file operation has the command's rights, and none of the guest's.
    const auto prying = run(cleaned("ln -s /proc/1/environ a; ln -s /proc/self/environ b").collect("a").collect("b"));
    CHECK(prying->files.empty());

    auto command = get<running_command>(runner.async_start(cleaned("read -r line; echo got $line"))).take_value();
    command.async_write("it\n", [](error_code error) { CHECK_FALSE(error); });
    CHECK(stdout_of(finish(begin_deferred(command.async_wait()))) == "got it\n");
}

TEST_CASE_FIXTURE(rig, "each run under clean has its own workspace, in one container") {
    const folder first;
    const folder second;
    first.write("a", "1");
    const auto host_name = run_stdout(cleaned("echo $HOSTNAME; mv a b; echo 2 >>b").workspace(first.path()));
    CHECK(first.read("b") == "12\n");
    CHECK(run_stdout(cleaned("echo $HOSTNAME; ls -A; touch c").workspace(second.path())) == host_name);
    CHECK(run_stdout(cleaned("echo *; ! rm b").workspace(first.path(), access::read_only)) == "b\n");
    with_enough_time(500ms, [&](auto limit) {
        const auto late = run(cleaned("echo late >d; echo written; sleep 99").workspace(second.path()).timeout(limit));
        CHECK(late->status == status::timed_out);
        return late->out.data == "written\n";
    });
    CHECK(output_of("ls " + first.path() + "; ls " + second.path()) == "b\nc\nd\n");
}

TEST_CASE_FIXTURE(one_container_rig, "stored workspaces work under clean") {
    const folder base;
    const auto files =
        std::make_shared<workspaces>(context.get_executor(), open_sqlite_store(base / "store"), base / "folders");
    const auto append = [&](const std::string& tenant) {
        return run_stdout(cleaned("echo -n " + tenant + " >>log; cat log").tenant(tenant).stored_workspace(files));
    };
    CHECK(append("a") == "a");
    CHECK(append("b") == "b");
    CHECK(append("a") == "aa");
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(one_container_rig, "under clean, a run has its own bridge, allow-list and token") {
    const server first;
    const server second;
    const auto calling = [](const server& allowed, const std::string& script) {
        return cleaned("code() { curl -s -o /dev/null -w '%{http_code} ' \"$@\"; }; " + script)
            .api_bridge(allowed.url)
            .allow_host(allowed.address);
    };
    const auto earlier = run_stdout(calling(
        first,
        R"(code -H "Authorization: Bearer $COFFERDAM_API_TOKEN" $COFFERDAM_API_URL; echo -n $COFFERDAM_API_TOKEN)"));
    REQUIRE(earlier.starts_with("200 "));
    CHECK(run_stdout(calling(second, R"(for token in $OLD $COFFERDAM_API_TOKEN; do
                code -H "Authorization: Bearer $token" $COFFERDAM_API_URL
            done; code $FIRST; code $SECOND)")
                         .env("OLD", earlier.substr(4))
                         .env("FIRST", first.url)
                         .env("SECOND", second.url)) == "401 200 403 200 ");
    CHECK(first.count("opened") == 1);
    // A pod keeps closed connections in TIME_WAIT, and is then replaced.
    CHECK((engine_name() == "kubernetes" || runner.stats().containers_started == 1));
}

TEST_CASE_FIXTURE(rig, "clean refuses what it cannot reset") {
    for (const auto& req :
         {cleaned("").user("root"), cleaned("").writable_root(), cleaned("").as_built(), cleaned("").network("net")}) {
        CHECK(run(req)->code == errc::invalid_request);
    }
    CHECK(runner.stats().containers_started == 0);
}

TEST_CASE_FIXTURE(rig, "clean runs as a named user") {
    const auto as_nobody = [](const char* script) { return cleaned(script).user("nobody").pids(std::nullopt); };
    const auto first = run_stdout(as_nobody("echo $HOSTNAME; touch a ~/a /tmp/a"));
    CHECK(run_stdout(as_nobody("echo $HOSTNAME; whoami; ls -A . /tmp | wc -w")) == first + "nobody\n2\n");
}
