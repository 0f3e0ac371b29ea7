// With no engine, nothing runs unless that is asked for.

#include "testing/rig.hpp"

#include <csignal>

using namespace testing;

namespace {

options without_engine(const folder& empty, bool allow_unsandboxed) {
    auto config = test_options();
    config.docker_host = "unix://" + (empty / "no.sock");
    config.allow_unsandboxed = allow_unsandboxed;
    return config;
}

} // namespace

TEST_CASE("by default a run fails, with the remedy, and nothing runs") {
    const folder work;
    auto no_client = test_options();
    no_client.docker_program = work / "no-docker";
    auto no_socket = without_engine(work, false);
    no_socket.engine = engine_kind::docker_api;
    for (const auto& config : {without_engine(work, false), no_client, no_socket}) {
        rig fixture{config};
        const auto done = fixture.run(fresh("touch " + (work / "ran")));
        CHECK(done->code == errc::engine_unavailable);
        CHECK_HAS(done->error, work.path());
        CHECK_HAS(done->error, "systemctl start docker");
        CHECK_FALSE(done->sandboxed);
    }
    CHECK(std::filesystem::is_empty(work.path()));
}

TEST_CASE("docker-api names docker-cli for an address that it does not speak") {
    auto config = test_options();
    config.engine = engine_kind::docker_api;
    config.docker_host = "ssh://nowhere.invalid";
    rig fixture{config};
    CHECK_HAS(fixture.run(fresh("true"))->error, "use the docker-cli engine");
}

TEST_CASE("allowing unsandboxed runs changes nothing while an engine answers") {
    auto config = test_options();
    config.allow_unsandboxed = true;
    rig fixture{config};
    const auto done = fixture.run(fresh("true"));
    CHECK(done->sandboxed);
    CHECK(done->warning == "");
    CHECK(fixture.run(fresh("true").image("cofferdam-test:absent"))->code == errc::image_missing);
}

TEST_CASE("an unsandboxed run says so, and keeps its timeout and its caps") {
    const folder work;
    const folder no_engine;
    rig fixture{without_engine(no_engine, true)};
    const auto done = fixture.run(reused("pwd; env | cut -d= -f1 | sort | xargs").workspace(work.path()));
    CHECK(done->out.data == work.path() + "\nHOME PATH PWD SHELL SHLVL TMPDIR _\n");
    CHECK_FALSE(done->sandboxed);
    CHECK(done->warning == unsandboxed_warning);

    const auto flood = fixture.run(fresh("yes").timeout(300ms).output_limit(10));
    CHECK(flood->status == status::timed_out);
    CHECK(flood->out.data.size() == 10);
    CHECK(fixture.run(fresh("true").workspace(work.path(), access::read_only))->code == errc::limit_unenforceable);
}

TEST_CASE("on the host the guest ends its own descendants and deletes its own folder, and no more") {
    const folder work;
    work.write("bystander", "kept");
    rig fixture{without_engine(work, true)};
    const auto bystander = std::stoi(output_of("sleep 60 >/dev/null 2>&1 & echo $!"));
    std::istringstream printed{
        fixture.run_stdout(fresh("setsid sleep 60 & echo $! $HOME; ln -s " + work.path() + " ~/link"))};
    pid_t descendant = 0;
    std::string guest_home;
    printed >> descendant >> guest_home;
    REQUIRE(descendant > 0);
    CHECK(::kill(descendant, 0) == -1);
    fixture.settle();
    CHECK_FALSE(std::filesystem::exists(guest_home));
    CHECK(work.read("bystander") == "kept");
    CHECK_HAS(output_of("cat /proc/" + std::to_string(bystander) + "/stat"), "(sleep) S");
    ::kill(bystander, SIGKILL);
}

TEST_CASE("the warning is on stderr for every run") {
    const auto done = shell("DOCKER_HOST=unix://$PWD/no.sock cofferdam batch --allow-unsandboxed 2>&1 >results | "
                            "grep -c UNSANDBOXED; grep -c '\"sandboxed\":false,\"warning\":\"UNSANDBOXED' results",
                            "{\"script\": \"true\"}\n{\"script\": \"true\"}\n");
    CHECK(done.out == "2\n2\n");
}

TEST_CASE("the host engine cannot be chosen without allowing it") {
    asio::io_context context;
    options config;
    config.engine = engine_kind::host;
    CHECK_THROWS_AS(runner(context.get_executor(), policy::allow_all(), config), std::invalid_argument);
}
