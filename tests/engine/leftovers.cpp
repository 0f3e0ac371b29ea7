// What happens to containers when their owner dies, and to the guest's volume when it is removed.

#include "engine/direct_channel.hpp"
#include "engine/guest_files.hpp"
#include "engine/owner.hpp"
#include "testing/rig.hpp"

using namespace testing;

namespace {

/// A container that was created and never started, as when its owner is killed between the two.
class orphan {
public:
    orphan(const std::string& owner, const std::string& created) {
        output_of("docker create --name " + name_ + " --label cofferdam.owner=" + owner +
                  " --label cofferdam.created=" + created + " cofferdam-sandbox");
    }
    orphan(const orphan&) = delete;
    orphan& operator=(const orphan&) = delete;
    ~orphan() { shell("docker rm " + name_); }

    [[nodiscard]] bool exists() const { return shell("docker inspect " + name_).code == 0; }

private:
    std::string name_ = "cofferdam-test-" + random_name();
};

/// Returns this process's id with another start time, which stands for an earlier process that had the id.
std::string dead_owner() {
    return this_owner() + '0';
}

} // namespace

TEST_CASE("no container is left 5 s after the host is killed") {
    const auto done = shell(R"(
        mkfifo lines; cofferdam batch --engine $ENGINE --trust-requests --workspace . lines >results & host=$!
        exec 3>lines
        echo '{"script": "true", "isolation": "reuse", "tenant": "idle"}' >&3
        echo '{"script": "trap \"\" TERM HUP; touch a; sleep 600", "isolation": "reuse"}' >&3
        echo '{"script": "touch b; yes"}' >&3
        eventually test -e a -a -e b -a -s results
        containers_of $host | wc -l
        kill -KILL $host; sleep 5
        containers_of $host | wc -l)");
    CHECK_MESSAGE(std::stoi(done.out) >= 3, done.err);
    CHECK(done.out.ends_with("\n0\n"));
}

TEST_CASE("gc removes dead owners' containers and spares the rest") {
    const auto now = new_identity("").created;
    const orphan dead{dead_owner(), now};
    const orphan alive{this_owner(), "0"};
    const orphan elsewhere{"another-machine:1:1", now};
    const orphan elsewhere_and_old{"another-machine:1:1", "0"};
    CHECK_HAS(output_of("cofferdam gc --engine $ENGINE"), "removed ");
    CHECK_FALSE(dead.exists());
    CHECK(alive.exists());
    CHECK(elsewhere.exists());
    CHECK_FALSE(elsewhere_and_old.exists());
}

TEST_CASE("gc removes the channel of a host that was killed during a start, and spares one that is listening") {
    const channel_listener live;
    output_of(R"(set -e
        printf '#!/bin/bash\n[[ $1 != run ]] && exec docker "$@"\necho "$@" >arguments; cat >/dev/null' >client
        chmod +x client; cofferdam run --docker ./client -c true & host=$!
        eventually test -s arguments; left=$(grep -o '/dev/shm/cofferdam-channel-[^/]*' arguments | sort -u)
        kill -KILL $host; wait $host || test -d "$left"
        cofferdam gc --engine $ENGINE; test ! -e "$left")");
    CHECK(std::filesystem::exists(live.path()));
}

TEST_CASE("a runner sweeps by itself, and spares another's idle container") {
    rig fixture;
    const auto hostname = fixture.run_stdout(reused("echo $HOSTNAME"));
    const orphan dead{dead_owner(), "0"};
    output_of("cofferdam run --engine $ENGINE -c true");
    CHECK_FALSE(dead.exists());
    CHECK(fixture.run_stdout(reused("echo $HOSTNAME")) == hostname);
}

TEST_CASE("the guest is delivered when it is missing, by several at once too") {
    rig fixture;
    for (int round = 0; round < 2; ++round) {
        fixture.settle();
        output_of("docker volume rm --force " + guest_volume());
        const std::array runs{fixture.begin(fresh("echo 1")), fixture.begin(fresh("echo 1")),
                              fixture.begin(fresh("echo 1"))};
        for (const auto& run : runs) {
            CHECK_MESSAGE(fixture.finish(run)->out.data == "1\n", run->error);
        }
    }
    fixture.settle();
    CHECK(output_of("docker volume rm " + guest_volume() + R"( >/dev/null
        for _ in 1 2 3; do cofferdam run --engine $ENGINE -c 'echo 2' 2>&1 & done; wait)") == "2\n2\n2\n");
}
