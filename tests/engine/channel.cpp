// The direct channel, and the stream through the engine that is used without it.

#include "testing/rig.hpp"

using namespace testing;

TEST_CASE_FIXTURE(rig, "the direct channel is in use, and is dead to commands") {
    const auto done = run(reused(R"(awk '$2 == "/dev/cofferdam" { print substr($4, 1, 3) }' /proc/mounts
        grep -c ' 03 ' /proc/net/unix
        chmod 0 /dev/cofferdam
        python3 -c 'from socket import *; socket(AF_UNIX).connect("/dev/cofferdam")')"));
    CHECK(done->out.data == "ro,\n2\n");
    CHECK_HAS(done->err.data, "Read-only file system");
    CHECK_HAS(done->err.data, "ConnectionRefusedError");
    output_of("path=$(describe_container " + own_containers().substr(0, own_containers().find('\n')) +
              " | grep -om1 '/dev/shm/cofferdam-channel-[^/]*' | head -n 1) && test ! -e $path");
}

TEST_CASE("without it, input, output, resets, timeouts and losses work the same") {
    auto config = test_options();
    config.direct_channel = false;
    rig fixture{config};
    const std::string bytes(3'000'000, 'x');
    CHECK((fixture.run_stdout(
               reused("test ! -e /dev/cofferdam && tee /tmp/left").input(bytes).output_limit(bytes.size())) == bytes));
    CHECK(fixture.run_stdout(reused("ls /tmp")) == "");
    for (const auto& flood : {reused("yes"), fresh("yes")}) {
        CHECK(fixture.run(request{flood}.timeout(300ms).output_limit(10UL << 20U))->status == status::timed_out);
    }
    fixture.settle();
    const auto interrupted = fixture.begin(reused("sleep 600"));
    fixture.run_for(200ms);
    shell("end_container " + own_containers());
    CHECK(fixture.finish(interrupted)->code == errc::container_lost);
}

TEST_CASE("without it, containers still end with a host that is killed") {
    output_of(R"(cofferdam run --engine $ENGINE --no-direct-channel -c 'echo up; sleep 600' >out & host=$!
        eventually test -s out && kill -KILL $host && eventually none_left $host)");
}
