// A `docker` that misbehaves in ways that a real one cannot be asked to.

#include "protocol/codec.hpp"
#include "testing/rig.hpp"

#include <fcntl.h>
#include <unistd.h>

using namespace testing;

namespace {

/// `cases` are arms of a `case` on the first argument. Other calls go to the real client.
options with_client(const folder& home, const std::string& cases) {
    auto settings = test_options();
    settings.docker_program =
        home.write("docker", "#!/bin/bash\ncd " + home.path() + "\necho $1 >>calls\ncase $1 in\n" + cases +
                                 "\nesac\nexec docker \"$@\"\n");
    return settings;
}

/// A client whose guest says hello, sends `then`, and falls silent until it is killed.
options with_guest(const folder& home, const std::string& then, bool killable = true) {
    std::string wire;
    protocol::append_message(wire, protocol::hello{});
    home.write("wire", wire + then);
    return with_client(home, std::string{"run) cat wire; until [[ -e killed ]]; do sleep 0.02; done; exit 137 ;;\n"} +
                                 (killable ? "kill) touch killed; exit ;;" : "kill | rm) echo frozen >&2; exit 1 ;;"));
}

std::string started_and_wrote(std::string_view text) {
    std::string wire;
    protocol::append_message(wire, protocol::started{});
    protocol::append_frames(wire, protocol::frame_type::out, text);
    return wire;
}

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

TEST_CASE("a client that hangs, prints rubbish or exits early fails the start") {
    const folder home;
    SUBCASE("hangs") {
        auto settings = with_client(home, "run) sleep 600 ;;");
        settings.start_timeout = 300ms;
        settings.stop_timeout = 5s;
        CHECK(rig{settings}.run(fresh("true"))->code == errc::start_timeout);
    }
    SUBCASE("prints rubbish") {
        const auto done = rig{with_client(home, "run) echo Welcome aboard; exit ;;")}.run(fresh("true"));
        CHECK(done->code == errc::start_failed);
        CHECK_HAS(done->error, "Welcome aboard");
    }
    SUBCASE("exits early") {
        const auto done = rig{with_client(home, "run) echo no room >&2; exit 125 ;;")}.run(fresh("true"));
        CHECK(done->code == errc::start_failed);
        CHECK_HAS(done->error, "no room");
    }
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

TEST_CASE("a silent guest is killed, and its output is kept") {
    const folder home;
    rig box{with_guest(home, started_and_wrote("so far"))};
    const auto done = box.run(reused("true").timeout(100ms));
    CHECK(done->status == status::timed_out);
    CHECK(done->out.data == "so far");
    CHECK(std::filesystem::exists(home / "killed"));
}

TEST_CASE("a kill that does not work is not reported as a timeout") {
    const folder home;
    auto settings = with_guest(home, started_and_wrote("so far"), false);
    settings.stop_timeout = 300ms;
    rig box{settings};
    box.expected_shutdown = errc::stop_unconfirmed;
    const auto done = box.run(fresh("true").timeout(100ms));
    CHECK(done->code == errc::stop_unconfirmed);
    CHECK(done->out.data == "so far");
}

TEST_CASE("a guest that breaks the protocol loses its container") {
    std::string second_hello;
    protocol::append_message(second_hello, protocol::hello{});
    std::string short_report;
    protocol::append_frames(short_report, protocol::frame_type::finished, "x");
    for (const auto& offence : {std::string(5, '\xff'), second_hello, short_report}) {
        const folder home;
        const auto done = rig{with_guest(home, started_and_wrote("so far") + offence)}.run(reused("true"));
        CHECK(done->code == errc::container_lost);
        CHECK(done->out.data == "so far");
        CHECK(std::filesystem::exists(home / "killed"));
    }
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
