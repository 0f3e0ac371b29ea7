// How the `docker` client is used, seen from a script that stands before it.

#include "testing/faults.hpp"

#include <csignal>

#include <fcntl.h>
#include <unistd.h>

using namespace testing;

namespace {

engine_info probe(rig& box, probe_mode mode) {
    std::optional<engine_info> info;
    box.runner.async_probe(mode, [&](error_code error, engine_info got) {
        CHECK(error.failed() == !got.error.empty());
        info = std::move(got);
    });
    box.until([&] { return info.has_value(); });
    return *info;
}

} // namespace

TEST_CASE("the probe is lazy, cached and refreshable, and a failure is forgotten") {
    const folder home;
    rig box{with_client(home, "info) [[ -e down ]] && { echo it is down >&2; exit 1; } ;;")};
    box.run_for(50ms);
    CHECK(home.read("calls") == "");
    CHECK(probe(box, probe_mode::cached).version != "");
    home.write("down", "");
    CHECK(probe(box, probe_mode::cached).version != "");
    CHECK(home.read("calls") == "info\n");
    CHECK_HAS(probe(box, probe_mode::refresh).error, "it is down");
    std::filesystem::remove(home / "down");
    box.run_for(2100ms);
    CHECK(box.out(fresh("echo back")) == "back\n");
}

TEST_CASE("a probe that hangs meets its deadline") {
    const folder home;
    auto settings = with_client(home, "info) sleep 600 ;;");
    settings.probe_timeout = 200ms;
    rig box{settings};
    CHECK_HAS(probe(box, probe_mode::cached).error, "did not answer in time");
}

TEST_CASE("an engine that has died since the probe is named as the cause, and the host does not stand in") {
    const folder home;
    auto settings = with_client(home, "info | run) [[ -e down ]] && { echo it is down >&2; exit 1; } ;;");
    settings.allow_unsandboxed = true;
    rig box{settings};
    box.out(fresh("true"));
    home.write("down", "");
    for (int i = 0; i < 2; ++i) {
        CHECK(box.run(fresh("true"))->code == errc::engine_unavailable);
    }
}

TEST_CASE("a limit that the engine cannot enforce refuses the run") {
    const folder home;
    rig box{with_client(home, R"(info) docker "$@" | sed 's/"PidsLimit":true/"PidsLimit":false/'; exit ;;)")};
    const auto done = box.run(fresh("true"));
    CHECK(done->code == errc::limit_unenforceable);
    CHECK_HAS(done->error, "pids");
    CHECK(box.out(fresh("echo 1").pids(std::nullopt)) == "1\n");
}

TEST_CASE("nothing is mounted on an engine that is elsewhere, by its address or by a context") {
    const folder home;
    const folder work;
    auto settings = with_client(home, "--host=*) shift ;;");
    SUBCASE("by its address") {
        settings.docker_host = "ssh://nowhere.invalid";
    }
    SUBCASE("by a context") {
        settings = with_client(home, R"(info) docker "$@" | sed 's/"Context":"[^"]*"/"Context":"far"/'; exit ;;
                                        context) echo ssh://nowhere.invalid; exit ;;)");
    }
    CHECK(rig{settings}.out(fresh("test ! -e /dev/cofferdam && stat -fc %T . | tee f").workspace(work.path())) ==
          "tmpfs\n");
    CHECK(work.read("f") == "tmpfs\n");
}

TEST_CASE("an engine that cannot see the direct channel relays instead, and is not offered it again") {
    const folder home;
    rig box{with_client(home, R"(run) set -- "${@/\/socket,//absent,}" ;;)")};
    CHECK(box.out(fresh("test ! -e /dev/cofferdam && echo 1")) == "1\n");
    std::filesystem::remove(home / "calls");
    box.out(fresh("true"));
    CHECK(output_of("grep -c run " + (home / "calls")) == "1\n");
}

TEST_CASE("a timeout issues docker kill: at once when fresh, and only if the guest fails when reused") {
    const folder home;
    rig box{with_client(home, "")};
    CHECK(box.run(reused("sleep 600").timeout(100ms))->status == status::timed_out);
    box.settle();
    CHECK_FALSE(contains(home.read("calls"), "kill"));
    CHECK(box.run(fresh("sleep 600").timeout(100ms))->status == status::timed_out);
    box.settle();
    CHECK_HAS(home.read("calls"), "kill");
}

TEST_CASE("the client inherits none of the host's descriptors") {
    const folder home;
    const int leaky = ::open(home.write("private", "").c_str(), O_RDONLY);
    rig box{with_client(home, "info) ls -l /proc/$$/fd >descriptors ;;")};
    probe(box, probe_mode::cached);
    ::close(leaky);
    CHECK_HAS(home.read("descriptors"), "pipe:");
    CHECK_FALSE(contains(home.read("descriptors"), "private"));
}

TEST_CASE("a shutdown ends a build") {
    const folder home;
    recovering witness;
    {
        rig box{with_client(home, "image) exit ;; build) echo so far; touch building; exec sleep 600 ;;")};
        std::optional<completed<image_report>> done;
        box.runner.async_build_image("a", "b", [&](error_code error, const image_report& got) { done = {got, error}; });
        box.until_exists(home / "building");
        box.runner.async_shutdown(shutdown_mode::cancel, [](error_code error) { CHECK_FALSE(error); });
        box.until([&] { return done.has_value(); });
        CHECK(done->code == asio::error::operation_aborted);
        CHECK(done->log == "so far\n");
    }
    witness.check_recovered();
}

TEST_CASE("a failed build is known as such in a host that ignores SIGCHLD, however much it prints") {
    const folder home;
    rig box{with_client(home, "image) exit ;; build) yes | head -c 20M; echo no room; exit 1 ;;")};
    auto* const before = std::signal(SIGCHLD, SIG_IGN);
    const auto done = box.get<image_report>(box.runner.async_build_image("a", "b"));
    CHECK((std::signal(SIGCHLD, before) == SIG_IGN));
    CHECK(done.code == errc::build_failed);
    CHECK_HAS(done.error, "no room");
}
