#include "testing/sandbox_rig.hpp"

using namespace testing;

namespace {

struct fixture : sandbox_rig {
    process spawn(request req) {
        auto started = get<process>(test_sandbox.async_spawn(std::move(req)));
        REQUIRE_FALSE(started.code);
        return std::move(started).take_value();
    }

    void write(const process& to, std::string bytes) {
        std::optional<error_code> written;
        to.async_write(std::move(bytes), [&](error_code error) { written = error; });
        until([&] { return written.has_value(); });
        CHECK_FALSE(*written);
    }

    /// Reads the process's output until it contains `expected`.
    void expect(const process& from, std::string_view expected) {
        for (std::string output; !contains(output, expected);) {
            const auto part = get<output_slice>(from.async_read(stream::out, offset, 100));
            REQUIRE_MESSAGE(!part.code, output);
            output += part.data;
            offset = part.end();
        }
    }

    std::vector<process_info> list() {
        return get<std::vector<process_info>>(test_sandbox.async_list_processes()).take_value();
    }

    std::uint64_t offset = 0;
};

} // namespace

TEST_CASE_FIXTURE(fixture, "a process is started, written to, read, listed and waited for") {
    const auto echo = spawn(fresh("echo up >&2; cat; exit 4"));
    write(echo, "one two");
    expect(echo, "one two");
    CHECK(get<output_slice>(echo.async_read(stream::out, 4, 2)).data == "tw");
    CHECK(get<output_slice>(echo.async_read(stream::err, 0, 100)).data == "up\n");
    const auto running = list().at(0);
    CHECK(running.command == "echo up >&2; cat; exit 4");
    CHECK(running.out_bytes == 7);
    CHECK_FALSE(running.status.has_value());

    running.handle.close_input();
    CHECK(get<result>(echo.async_wait()).exit_code == 4);
    CHECK(list().at(0).exit_code == 4);
    CHECK(get<output_slice>(echo.async_read(stream::out, 7, 100)).code == asio::error::eof);
}

TEST_CASE_FIXTURE(fixture, "output is bounded, and a reader is told what it has missed") {
    const auto flood = spawn(fresh("head -c 20000000 /dev/zero; echo end").output_limit(1000));
    CHECK(get<result>(flood.async_wait()).succeeded());
    const auto rest = get<output_slice>(flood.async_read(stream::out, 0, SIZE_MAX));
    CHECK(rest.offset == 20'000'004 - 1000);
    CHECK(rest.data == std::string(996, '\0') + "end\n");
}

TEST_CASE_FIXTURE(fixture, "a process outlives its handle, until a signal, a cancellation or its own timeout") {
    spawn(fresh("trap 'exit 9' USR1; echo ready; sleep 60 & wait"));
    const auto first = list().at(0).handle;
    expect(first, "ready");
    first.signal(SIGUSR1);
    CHECK(get<result>(first.async_wait()).exit_code == 9);

    const auto second = spawn(fresh("setsid sleep 61 & sleep 61"));
    until_true("(($(pgrep -cxf 'sleep 61') == 2))");
    second.cancel();
    CHECK(get<result>(second.async_wait()).status == status::cancelled);
    CHECK(run_in_sandbox(fresh("pgrep -cxf 'sleep 61'"))->out.data == "0\n");
    CHECK(get<result>(spawn(fresh("sleep 60").timeout(100ms)).async_wait()).status == status::timed_out);
}

TEST_CASE("a process does not take the sandbox's timeout") {
    sandbox_rig short_timeout{fresh("").timeout(50ms)};
    CHECK(short_timeout
              .get<result>(
                  short_timeout.get<process>(short_timeout.test_sandbox.async_spawn(fresh("sleep .3"))).async_wait())
              .succeeded());
}

TEST_CASE_FIXTURE(fixture, "a REPL works on a terminal, with resize, Ctrl-C and Ctrl-D") {
    const auto python = spawn(request::argv({"python3", "-q"}).terminal(24, 80));
    expect(python, ">>> ");
    write(python, "import os, time; os.get_terminal_size()\n");
    // Before each prompt, readline reads the size and writes it back, which would undo a resize in between.
    expect(python, "columns=80, lines=24)\r\n>>> ");
    python.resize(50, 132);
    write(python, "print(os.get_terminal_size()); time.sleep(600)\n");
    expect(python, "columns=132, lines=50");
    run_for(200ms);
    write(python, "\x03");
    expect(python, "KeyboardInterrupt\r\n>>> ");
    write(python, "import atexit; atexit.register(os._exit, 3)\n");
    expect(python, "_exit>\r\n>>> ");
    python.close_input();
    CHECK(get<result>(python.async_wait()).exit_code == 3);

    const auto cat = spawn(request::argv({"cat"}).terminal(24, 80));
    write(cat, "half a line");
    cat.close_input();
    CHECK(get<result>(cat.async_wait()).succeeded());
    CHECK(run_in_sandbox(fresh("true").terminal(24, 80))->code == errc::invalid_request);
}

TEST_CASE_FIXTURE(fixture, "only the last of the ended processes are remembered") {
    spawn(request::argv({"sleep", "600"}));
    for (int i = 0; i < 50; ++i) {
        get<result>(spawn(request::argv({"true"})).async_wait());
    }
    CHECK(list().size() <= 34);
    CHECK(list().front().command == "sleep 600");
}
