// How the `docker` client is used, as seen by a script that wraps it.

#include "testing/faults.hpp"

#include "engine/guest_files.hpp"

#include <csignal>

#include <fcntl.h>
#include <unistd.h>

using namespace testing;

namespace {

engine_info probe(rig& fixture, probe_mode mode) {
    std::optional<engine_info> info;
    fixture.runner.async_probe(mode, [&](error_code error, engine_info report) {
        CHECK(error.failed() == !report.error.empty());
        info = std::move(report);
    });
    fixture.until([&] { return info.has_value(); });
    return *info;
}

} // namespace

TEST_CASE("the probe is lazy, cached and refreshable, and a failure is forgotten") {
    const folder client_folder;
    rig fixture{with_client_script(client_folder, "info) [[ -e down ]] && { echo it is down >&2; exit 1; } ;;")};
    fixture.run_for(50ms);
    CHECK(client_folder.read("calls") == "");
    CHECK(probe(fixture, probe_mode::cached).version != "");
    client_folder.write("down", "");
    CHECK(probe(fixture, probe_mode::cached).version != "");
    CHECK(client_folder.read("calls") == "info\n");
    CHECK_HAS(probe(fixture, probe_mode::refresh).error, "it is down");
    std::filesystem::remove(client_folder / "down");
    fixture.run_for(2100ms);
    CHECK(fixture.run_stdout(fresh("echo back")) == "back\n");
}

TEST_CASE("a probe that hangs meets its deadline") {
    const folder client_folder;
    auto config = with_client_script(client_folder, "info) sleep 600 ;;");
    config.probe_timeout = 200ms;
    rig fixture{config};
    CHECK_HAS(probe(fixture, probe_mode::cached).error, "did not answer in time");
}

TEST_CASE("an engine that has died since the probe is named as the cause, and the host does not stand in") {
    const folder client_folder;
    auto config = with_client_script(client_folder, "info | run) [[ -e down ]] && { echo it is down >&2; exit 1; } ;;");
    config.allow_unsandboxed = true;
    rig fixture{config};
    fixture.run_stdout(fresh("true"));
    client_folder.write("down", "");
    for (int i = 0; i < 2; ++i) {
        CHECK(fixture.run(fresh("true"))->code == errc::engine_unavailable);
    }
}

TEST_CASE("a limit that the engine cannot enforce refuses the run") {
    const folder client_folder;
    rig fixture{with_client_script(client_folder,
                                   R"(info) docker "$@" | sed 's/"PidsLimit":true/"PidsLimit":false/'; exit ;;)")};
    const auto done = fixture.run(fresh("true"));
    CHECK(done->code == errc::limit_unenforceable);
    CHECK_HAS(done->error, "pids");
    CHECK(fixture.run_stdout(fresh("echo 1").pids(std::nullopt)) == "1\n");
}

TEST_CASE("nothing is mounted on an engine that is elsewhere, by its address or by a context") {
    const folder client_folder;
    const folder work;
    auto config = with_client_script(client_folder, "--host=*) shift ;;");
    SUBCASE("by its address") {
        config.docker_host = "ssh://nowhere.invalid";
    }
    SUBCASE("by a context") {
        config =
            with_client_script(client_folder, R"(info) docker "$@" | sed 's/"Context":"[^"]*"/"Context":"far"/'; exit ;;
                                        context) echo ssh://nowhere.invalid; exit ;;)");
    }
    CHECK(rig{config}.run_stdout(fresh("test ! -e /dev/cofferdam && stat -fc %T . | tee f").workspace(work.path())) ==
          "tmpfs\n");
    CHECK(work.read("f") == "tmpfs\n");
}

TEST_CASE("an engine that cannot see the direct channel relays instead, and the next start does not try it") {
    const folder client_folder;
    rig fixture{with_client_script(client_folder, R"(run) set -- "${@/\/socket\",//absent\",}" ;;)")};
    CHECK(fixture.run_stdout(fresh("test ! -e /dev/cofferdam && echo 1")) == "1\n");
    std::filesystem::remove(client_folder / "calls");
    fixture.run_stdout(fresh("true"));
    CHECK(output_of("grep -c run " + (client_folder / "calls")) == "1\n");
}

TEST_CASE("one passing failure that names the direct channel turns no mount off") {
    const folder client_folder;
    const folder work;
    rig fixture{with_client_script(
        client_folder, "run) [[ -e armed ]] && { rm armed; echo cannot mount /dev/cofferdam >&2; exit 125; } ;;")};
    client_folder.write("armed", "");
    fixture.run_stdout(fresh("true"));
    REQUIRE_FALSE(std::filesystem::exists(client_folder / "armed"));
    CHECK(fixture.run_stdout(fresh("test -S /dev/cofferdam && stat -c %i .").workspace(work.path())) ==
          output_of("stat -c %i " + work.path()));
}

TEST_CASE("a start that fails with and without the direct channel turns no mount off") {
    const folder client_folder;
    rig fixture{with_client_script(client_folder,
                                   "run) [[ -e armed ]] && { echo cannot mount /dev/cofferdam >&2; exit 125; } ;;")};
    client_folder.write("armed", "");
    CHECK(fixture.run(fresh("true"))->code == errc::start_failed);
    std::filesystem::remove(client_folder / "armed");
    CHECK(fixture.run_stdout(fresh("test -S /dev/cofferdam && echo 1")) == "1\n");
}

TEST_CASE("a timeout issues docker kill: at once when fresh, and only if the guest fails when reused") {
    const folder client_folder;
    rig fixture{with_client_script(client_folder, "")};
    CHECK(fixture.run(reused("sleep 600").timeout(100ms))->status == status::timed_out);
    fixture.settle();
    CHECK_FALSE(contains(client_folder.read("calls"), "kill"));
    CHECK(fixture.run(fresh("sleep 600").timeout(100ms))->status == status::timed_out);
    fixture.settle();
    CHECK_HAS(client_folder.read("calls"), "kill");
}

TEST_CASE("the client inherits none of the host's descriptors") {
    const folder client_folder;
    const int leaky = ::open(client_folder.write("private", "").c_str(), O_RDONLY);
    rig fixture{with_client_script(client_folder, "info) ls -l /proc/$$/fd >descriptors ;;")};
    probe(fixture, probe_mode::cached);
    ::close(leaky);
    CHECK_HAS(client_folder.read("descriptors"), "pipe:");
    CHECK_FALSE(contains(client_folder.read("descriptors"), "private"));
}

TEST_CASE("a shutdown ends a build") {
    const folder client_folder;
    recovery_rig leak_check;
    {
        rig fixture{with_client_script(client_folder,
                                       "image | run) exit ;; build) echo so far; touch building; exec sleep 600 ;;")};
        std::optional<operation_result<image_report>> done;
        fixture.runner.async_build_image("a", "b",
                                         [&](error_code error, const image_report& report) { done = {report, error}; });
        fixture.until_exists(client_folder / "building");
        fixture.runner.async_shutdown(shutdown_mode::cancel, [](error_code error) { CHECK_FALSE(error); });
        fixture.until([&] { return done.has_value(); });
        CHECK(done->code == asio::error::operation_aborted);
        CHECK(done->log == "so far\n");
    }
    leak_check.check_recovered();
}

TEST_CASE("a failed build is known as such in a host that ignores SIGCHLD, however much it prints") {
    const folder client_folder;
    rig fixture{
        with_client_script(client_folder, "image | run) exit ;; build) yes | head -c 20M; echo no room; exit 1 ;;")};
    auto* const before = std::signal(SIGCHLD, SIG_IGN);
    const auto done = fixture.get<image_report>(fixture.runner.async_build_image("a", "b"));
    CHECK((std::signal(SIGCHLD, before) == SIG_IGN));
    CHECK(done.code == errc::build_failed);
    CHECK_HAS(done.error, "no room");
}

TEST_CASE("a client that fills stderr before it prints its answer is heard") {
    const folder client_folder;
    rig fixture{with_client_script(client_folder, "info) head -c 1M /dev/zero | tr '\\0' w >&2 ;;")};
    CHECK(probe(fixture, probe_mode::refresh).error == "");
}

TEST_CASE("a sweep asks each version of Podman for labels in a way that it knows") {
    for (const auto& [version, wanted] : {std::pair{"4.9.3", "(index .Labels \""}, {"6.0.0", "(.Label \""}}) {
        const folder client_folder;
        const std::string architecture = guest_architecture() == "x86_64" ? "amd64" : "arm64";
        client_folder.write("info", R"({"version": {"Version": ")" + std::string{version} + R"("}, "host": {
            "os": "linux", "cgroupVersion": "v2", "cgroupControllers": [], "arch": ")" +
                                        architecture + "\"}}");
        rig fixture{with_client_script(client_folder, R"(info) exec cat info ;; ps) echo "$*" >asked; exit ;;)")};
        CHECK(fixture.get<container_report>(fixture.runner.async_sweep()).error == "");
        CHECK_HAS(client_folder.read("asked"), wanted);
    }
}
