// With no engine, nothing runs unless that is asked for.

#include "testing/rig.hpp"

#include <csignal>

using namespace testing;

namespace {

options without_engine(const folder& empty, bool allow_unsandboxed) {
    auto settings = test_options();
    settings.docker_host = "unix://" + (empty / "no.sock");
    settings.allow_unsandboxed = allow_unsandboxed;
    return settings;
}

} // namespace

TEST_CASE("by default a run fails, with the remedy, and nothing runs") {
    const folder work;
    auto no_client = test_options();
    no_client.docker_program = work / "no-docker";
    auto no_socket = without_engine(work, false);
    no_socket.engine = engine_kind::docker_api;
    for (const auto& settings : {without_engine(work, false), no_client, no_socket}) {
        rig box{settings};
        const auto done = box.run(fresh("touch " + (work / "ran")));
        CHECK(done->code == errc::engine_unavailable);
        CHECK_HAS(done->error, work.path());
        CHECK_HAS(done->error, "systemctl start docker");
        CHECK_FALSE(done->sandboxed);
    }
    CHECK(std::filesystem::is_empty(work.path()));
}

TEST_CASE("docker-api names docker-cli for an address that it does not speak") {
    auto settings = test_options();
    settings.engine = engine_kind::docker_api;
    settings.docker_host = "ssh://nowhere.invalid";
    rig box{settings};
    CHECK_HAS(box.run(fresh("true"))->error, "use the docker-cli engine");
}

TEST_CASE("allowing unsandboxed runs changes nothing while an engine answers") {
    auto settings = test_options();
    settings.allow_unsandboxed = true;
    rig box{settings};
    const auto done = box.run(fresh("true"));
    CHECK(done->sandboxed);
    CHECK(done->warning == "");
    CHECK(box.run(fresh("true").image("cofferdam-test:absent"))->code == errc::image_missing);
}

TEST_CASE("an unsandboxed run says so, and keeps its timeout and its caps") {
    const folder work;
    rig box{without_engine(work, true)};
    const auto done = box.run(reused("pwd; env | cut -d= -f1 | sort | xargs").workspace(work.path()));
    CHECK(done->out.data == work.path() + "\nHOME PATH PWD SHELL SHLVL TMPDIR _\n");
    CHECK_FALSE(done->sandboxed);
    CHECK(done->warning == unsandboxed_warning);

    const auto flood = box.run(fresh("yes").timeout(300ms).output_limit(10));
    CHECK(flood->status == status::timed_out);
    CHECK(flood->out.data.size() == 10);
    CHECK(box.run(fresh("true").workspace(work.path(), access::read_only))->code == errc::limit_unenforceable);
}

TEST_CASE("on the host the guest ends its own descendants and deletes its own folder, and no more") {
    const folder work;
    work.write("bystander", "kept");
    rig box{without_engine(work, true)};
    const auto bystander = std::stoi(output_of("sleep 60 >/dev/null 2>&1 & echo $!"));
    std::istringstream printed{box.out(fresh("setsid sleep 60 & echo $! $HOME; ln -s " + work.path() + " ~/link"))};
    pid_t descendant = 0;
    std::string home;
    printed >> descendant >> home;
    REQUIRE(descendant > 0);
    CHECK(::kill(descendant, 0) == -1);
    box.settle();
    CHECK_FALSE(std::filesystem::exists(home));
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
    options settings;
    settings.engine = engine_kind::host;
    CHECK_THROWS_AS(runner(context.get_executor(), policy::allow_all(), settings), std::invalid_argument);
}
