// Cofferdam beside the host and Docker. Every round takes each way in turn, so that drift touches all alike.

#include "baselines.hpp"
#include "harness.hpp"

#include <sstream>
#include <thread>

#include <unistd.h>

namespace bench {
namespace {

using namespace cofferdam;

constexpr std::array engines{engine_kind::docker_cli, engine_kind::docker_api};
constexpr const char* floor_way = "host posix_spawn (the floor)";

std::array<subject, 2> both_engines() {
    return {subject{on(engines[0])}, subject{on(engines[1])}};
}

std::string way(const std::string& mode, std::size_t engine) {
    return mode + ", " + name_of(engines.at(engine));
}

/// The floor's work inside a container, with nothing of ours in the way.
void spawn_in_container(subject& through, series& into) {
    const auto outcome = through.once(reused(R"py(python3 - <<'END'
import os, time
for _ in range(100):
    start = time.perf_counter()
    os.waitpid(os.posix_spawn("/usr/bin/bash", ["/usr/bin/bash", "-c", "true"], {"SHELL": "/bin/bash", "HOME": "/tmp"}), 0)
    print((time.perf_counter() - start) * 1000)
END)py"));
    std::istringstream times{outcome.out.data};
    for (double time = 0; times >> time;) {
        into.milliseconds.push_back(time);
    }
}

/// A small git repository that the sandbox's user owns.
class repository {
public:
    explicit repository(subject& through) {
        through.once(task(R"sh(set -e
            for n in $(seq 50); do seq -f "def function_%g(): return $n" 40 >"module_$n.py"; done
            jq -n '[range(500) | {id: ., name: "item \(.)"}]' >data.json
            git init -q . && git add . && git -c user.name=b -c user.email=b@localhost commit -qm start
            echo '# changed' >>module_1.py)sh"));
    }

    [[nodiscard]] request task(std::string script) const { return reused(std::move(script)).workspace(folder_.path); }

private:
    scratch_folder folder_;
};

} // namespace

void measure_latency(report& all, std::size_t rounds) {
    const auto fresh = request::script("true");
    const auto row = [&](const std::string& name) -> series& { return all.of(one_at_a_time, name); };
    const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds{50}); };
    const exec_target container{fresh};
    auto cold = both_engines();
    auto warm = both_engines();
    for (std::size_t e = 0; e < engines.size(); ++e) {
        cold[e].once(reused("true"));
        warm[e].prewarm(fresh, 1);
    }
    for (std::size_t round = 0; round < 4 * rounds; ++round) {
        repeat_blocking(row(floor_way), [] { run_on_host("true"); }, 100);
        spawn_in_container(cold[1], row("posix_spawn inside a container"));
        for (std::size_t e = 0; e < engines.size(); ++e) {
            cold[e].repeat(row(way("reuse", e)), reused("true"), 100);
        }
        for (int sample = 0; sample < 2; ++sample) {
            pause();
            repeat_blocking(row("host posix_spawn after a pause"), [] { run_on_host("true"); }, 1);
            for (std::size_t e = 0; e < engines.size(); ++e) {
                pause();
                warm[e].repeat(row(way("fresh, prewarmed", e)), fresh, 1);
            }
        }
        for (std::size_t e = 0; e < engines.size(); ++e) {
            cold[e].repeat(row(way("fresh", e)), fresh, 1);
        }
        repeat_blocking(row("docker exec"), [&] { container.run("true"); }, 1);
        repeat_blocking(row("docker run --rm"), [&] { docker_run(fresh); }, 1);
    }
    const auto& floor = row(floor_way);
    all.at_most("reuse, docker-cli: p50 / floor's, first target", row(way("reuse", 0)).p50() / floor.p50(), 1.5);
    for (std::size_t e = 0; e < engines.size(); ++e) {
        const auto ratio = [&](const std::string& mode, double share, const series& base) {
            return row(way(mode, e)).percentile(share) / base.percentile(share);
        };
        all.at_most(way("reuse", e) + ": p50 / floor's", ratio("reuse", 0.5, floor), 1.25);
        all.at_most(way("reuse", e) + ": p99 / floor's", ratio("reuse", 0.99, floor), 3);
        all.at_most(way("fresh, prewarmed", e) + ": p50 / floor's", ratio("fresh, prewarmed", 0.5, floor), 2);
        all.at_most(way("fresh", e) + ": p50 / docker run's", ratio("fresh", 0.5, row("docker run --rm")), 1.1);
    }
}

void measure_throughput(report& all, std::size_t rounds) {
    constexpr std::size_t width = 8;
    const auto fresh = request::script("true");
    const auto row = [&](const std::string& name) -> series& { return all.of(eight_at_once, name); };
    const exec_target container{fresh};
    auto ours = both_engines();
    for (auto& one : ours) {
        one.prewarm(reused("true"), width);
    }
    for (std::size_t round = 0; round < rounds; ++round) {
        for_rate(row(floor_way), [&](series& s) { repeat_blocking(s, [] { run_on_host("true"); }, 1000, width); });
        for (std::size_t e = 0; e < engines.size(); ++e) {
            for_rate(row(way("reuse", e)), [&](series& s) { ours[e].repeat(s, reused("true"), 1000, width); });
        }
        // The time includes the removal of the last container.
        for (std::size_t e = 0; e < engines.size(); ++e) {
            for_rate(row(way("fresh", e)), [&](series& s) { ours[e].repeat(s, fresh, 24, width); });
        }
        for_rate(row("docker exec"), [&](series& s) { repeat_blocking(s, [&] { container.run("true"); }, 24, width); });
        for_rate(row("docker run --rm"), [&](series& s) { repeat_blocking(s, [&] { docker_run(fresh); }, 24, width); });
    }
    const auto docker = row("docker run --rm").rate();
    for (std::size_t e = 0; e < engines.size(); ++e) {
        const auto name = way("reuse", e);
        all.at_least(name + ", 8 at once: rate / docker run's", row(name).rate() / docker, 100);
        all.at_least(name + ", 8 at once: rate / host's", row(name).rate() / row(floor_way).rate(), 0.7);
    }
    all.at_least("fresh, docker-api, sustained: rate / docker run's", row(way("fresh", 1)).rate() / docker, 1.7);
}

void measure_real_work(report& all, std::size_t rounds) {
    const std::array<std::pair<std::string, std::string>, 5> mix{{
        {"python3", R"(python3 -c 'import json; print(len(json.load(open("data.json"))))')"},
        {"node", R"(node -e 'console.log(require("./data.json").length)')"},
        {"git", "git status --short && git diff --stat"},
        {"jq", "jq 'map(.id) | add' data.json"},
        {"rg", "rg --count function_7 ."},
    }};
    auto ours = both_engines();
    const repository folder{ours[0]};
    ours[1].once(folder.task("true"));
    const exec_target container{folder.task("true")};
    for (std::size_t round = 0; round < 2 * rounds; ++round) {
        for (const auto& [tool, script] : mix) {
            const auto asked = folder.task(script);
            for (std::size_t e = 0; e < engines.size(); ++e) {
                ours[e].repeat(all.of(tool, way("reuse", e)), asked, 1);
            }
            repeat_blocking(all.of(tool, "docker exec"), [&] { container.run(*asked.values().script); }, 1);
            repeat_blocking(all.of(tool, "docker run --rm"), [&] { docker_run(asked); }, 1);
        }
    }
}

} // namespace bench
