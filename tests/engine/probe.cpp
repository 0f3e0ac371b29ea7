// Only an engine that is not there lets a command run on the host, and each failed probe has its own remedy.

#include "testing/faults.hpp"

#include <boost/asio/local/stream_protocol.hpp>

using namespace testing;

namespace {

using unix_protocol = asio::local::stream_protocol;

/// Returns the error of a run that may use the host if there is no engine, and checks that it has not.
std::string refusal_with(options config) {
    const folder work;
    config.allow_unsandboxed = true;
    const auto done = rig{config}.run(fresh("touch " + (work / "ran")));
    CHECK(done->code == errc::engine_unavailable);
    CHECK(std::filesystem::is_empty(work.path()));
    return done->error;
}

/// Returns options whose client fails with `message`.
options with_failing_client(const folder& client_folder, const std::string& message) {
    client_folder.write("message", message);
    auto config = with_client_script(client_folder, "*) cat message >&2; exit 125 ;;");
    config.engine = engine_kind::docker_cli;
    return config;
}

void check_worded_as_timeout(const std::string& error) {
    CHECK_HAS(error, "timed out");
    CHECK_HAS(error, "--probe-timeout");
    CHECK_FALSE(contains(error, "Install"));
}

} // namespace

TEST_CASE("an engine that never answers is a timeout, and the host does not stand in") {
    const folder work;
    asio::io_context context;
    const unix_protocol::acceptor silent{context, work / "engine.sock"};
    auto config = test_options();
    config.docker_host = "unix://" + (work / "engine.sock");
    config.probe_timeout = 500ms;
    check_worded_as_timeout(refusal_with(config));
}

TEST_CASE("nor does it for an engine that is too busy to accept a connection") {
    const folder work;
    asio::io_context context;
    const unix_protocol::endpoint address{work / "engine.sock"};
    unix_protocol::acceptor busy{context, unix_protocol{}};
    busy.bind(address);
    busy.listen(0);
    unix_protocol::socket first_in_line{context};
    first_in_line.connect(address);
    auto config = test_options();
    config.docker_host = "unix://" + address.path();
    config.probe_timeout = 3s;
    refusal_with(config);
}

TEST_CASE("nor for a client that fails in a way that proves nothing") {
    const folder client_folder;
    CHECK_HAS(refusal_with(with_failing_client(client_folder, "database is locked")),
              "database is locked (See what 'docker info'");
}

TEST_CASE("nor for an engine that quotes a failed connection of its own, or that listens again at a second look") {
    const folder work;
    refusal_with(with_failing_client(work, "Error response from daemon: plugin: connect: connection refused"));
    asio::io_context context;
    const unix_protocol::acceptor listening{context, work / "engine.sock"};
    refusal_with(with_failing_client(work, "Cannot connect to the Docker daemon at unix://" + (work / "engine.sock") +
                                               ". Is the docker daemon running?"));
}

TEST_CASE("an account that may not use the socket is told of the group, and one without newuidmap of the package") {
    const folder client_folder;
    for (const auto& [message, remedy] :
         {std::pair{"permission denied while trying to connect to the docker API", "usermod -aG docker"},
          {R"(exec: "newuidmap": executable file not found in PATH)", "install uidmap"}}) {
        rig fixture{with_failing_client(client_folder, message)};
        CHECK_HAS(fixture.run(fresh("true"))->error, remedy);
    }
}

TEST_CASE("the program's --probe-timeout decides how slow an engine may be") {
    const auto done = shell(R"(printf '#!/bin/sh\n[ $1 != info ] || sleep 1\nexec docker "$@"' >client; chmod +x client
        run() { cofferdam run --docker ./client --allow-unsandboxed --probe-timeout $1 -c 'echo $HOME'; echo $?; }
        run 200ms; run 1m)");
    CHECK(done.out == "125\n/home/agent\n0\n");
    check_worded_as_timeout(done.err);
}
