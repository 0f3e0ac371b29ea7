// An engine of the test's own is killed, frozen and restarted under load. It needs root or sudo.

#include "testing/faults.hpp"

#include <unistd.h>

using namespace testing;

namespace {

class own_engine {
public:
    own_engine() {
        output_of("mkdir -m 777 " + folder_ +
                  "; as_root setsid --fork unshare --net --mount " SOURCE_FOLDER "/tests/testing/engine.sh " + folder_ +
                  " $(id -g) " + std::to_string(::getpid()));
        start();
        in_folder("mkdir -p image/bin; cp /bin/busybox image/bin; for name in sh sleep; do ln -s busybox "
                  "image/bin/$name; done; tar -cC image . | docker import - tiny");
    }
    own_engine(const own_engine&) = delete;
    own_engine& operator=(const own_engine&) = delete;
    ~own_engine() { CHECK(shell("touch " + folder_ + "/quit; eventually test ! -e " + folder_).code == 0); }

    [[nodiscard]] std::string address() const { return "unix://" + folder_ + "/socket"; }
    void start() const { in_folder("touch start; eventually docker version >/dev/null 2>&1 || { tail log; false; }"); }
    void signal(const std::string& name) const { in_folder("as_root kill -" + name + " $(<pid)"); }
    void await_exit() const { in_folder("test ! -e pid || eventually test ! -e /proc/$(<pid)"); }

private:
    void in_folder(const std::string& script) const {
        output_of("set -e; export DOCKER_HOST=" + address() + "; cd " + folder_ + "; " + script);
    }

    std::string folder_ = "/var/tmp/cofferdam-test-" + random_name();
};

options on(const own_engine& engine) {
    auto settings = test_options();
    settings.docker_host = engine.address();
    settings.start_timeout = 5s;
    settings.probe_timeout = settings.stop_timeout = 3s;
    settings.pool.max_starting = 8;
    SUBCASE("on the direct channel") {}
    SUBCASE("through the engine") {
        settings.direct_channel = false;
    }
    return settings;
}

/// Keeps runs in every phase: starting, running, timing out and being removed.
class load {
public:
    explicit load(rig& test_rig) : rig_(test_rig) {}

    void run_until_completed(std::size_t completions) {
        rig_.until([&, goal = checked_ + completions] {
            check_ended();
            while (runs_.size() < 6) {
                begin();
            }
            return checked_ >= goal;
        });
    }

    /// Every run must end, whatever state the engine stays in.
    void await_all() {
        rig_.until([&] {
            check_ended();
            return runs_.empty();
        });
    }

    std::size_t failures = 0;

private:
    struct entry {
        outcome_ptr run;
        std::string nonce;
        bool endless;
    };

    void begin() {
        const auto nonce = random_name() + '\n';
        const bool endless = ++begun_ % 3 == 0;
        auto req = fresh("echo " + nonce + (endless ? "sleep 600" : "sleep 0.2")).image("tiny");
        req.timeout(endless ? 500ms : 4s).isolation(begun_ % 2 == 0 ? isolation::reuse : isolation::fresh).tenant("a");

        runs_.push_back({rig_.begin(std::move(req)), nonce, endless});
    }

    /// How long a run may take under each fault is checked on simulated time, in tests/memory.
    void check_ended() {
        checked_ += std::erase_if(runs_, [this](const entry& tracked) {
            if (tracked.run->completions > 0) {
                check(*tracked.run, tracked.nonce, tracked.endless);
            }
            return tracked.run->completions > 0;
        });
    }

    void check(const outcome& done, const std::string& nonce, bool endless) {
        INFO(done.status, ": ", done.error);
        CHECK(nonce.starts_with(done.out.data));
        if (done.code) {
            ++failures;
            const bool never_ran = done.code == errc::engine_unavailable || done.code == errc::start_failed ||
                                   done.code == errc::start_timeout;
            CHECK((never_ran ? !done.sandboxed
                             : done.code == errc::container_lost || done.code == errc::stop_unconfirmed));
            CHECK((done.status == status::error && !done.exit_code && !done.error.empty()));
        } else if (done.status != status::timed_out) {
            CHECK((done.succeeded() && done.out.data == nonce && !endless));
        }
    }

    rig& rig_;
    std::vector<entry> runs_;
    std::size_t begun_ = 0;
    std::size_t checked_ = 0;
};

void await_probe(rig& test_rig) {
    REQUIRE(test_rig.get<engine_info>(test_rig.runner.async_probe(probe_mode::refresh)).error == "");
}

} // namespace

TEST_CASE("an engine is killed, frozen and restarted under load") {
    const own_engine engine;
    recovery_rig test_rig{on(engine), fresh("").image("tiny")};
    for (const std::string signal : {"KILL", "STOP", "TERM"}) {
        INFO(signal);
        load runs{test_rig};
        runs.run_until_completed(6);
        engine.signal(signal);
        runs.run_until_completed(2);
        runs.await_all();
        CHECK(runs.failures > 0);
        if (signal == "STOP") {
            engine.signal("CONT");
        } else {
            engine.await_exit();
            engine.start();
        }
        test_rig.settle();
        await_probe(test_rig);
        test_rig.check_recovered();
    }
}

TEST_CASE_FIXTURE(recovery_rig, "a container removed from outside is an error, and its command is not run again") {
    const folder work;
    const auto done = begin(reused("echo once >>log; sleep 600").workspace(work.path()));
    until_exists(work / "log");
    shell("docker rm --force " + own_containers());
    CHECK(finish(done)->code == errc::container_lost);
    CHECK(done->status == status::error);
    CHECK(run_stdout(reused("cat log").workspace(work.path())) == "once\n");
    check_recovered();
}
