// Compares Cofferdam with the host and Docker. Every round measures each method in turn, so that drift affects all of
// them equally.

#include "baselines.hpp"
#include "harness.hpp"

#include <sstream>
#include <thread>

#include <unistd.h>

namespace bench {
namespace {

using namespace cofferdam;

constexpr std::array engines{engine_kind::docker_cli, engine_kind::docker_api};
constexpr const char* baseline_method = "host posix_spawn (the host baseline)";

std::array<benchmark_runner, 2> both_engines() {
    return {benchmark_runner{options_for(engines[0])}, benchmark_runner{options_for(engines[1])}};
}

std::string method_name(const std::string& mode, std::size_t engine) {
    return mode + ", " + engine_name(engines.at(engine));
}

/// Does the host baseline's work inside a container, and times it there, so that no Cofferdam overhead is included.
void spawn_in_container(benchmark_runner& host, series& samples) {
    const auto outcome = host.run_once(reuse_request(R"py(python3 - <<'END'
import os, time
for _ in range(100):
    start = time.perf_counter()
    os.waitpid(os.posix_spawn("/usr/bin/bash", ["/usr/bin/bash", "-c", "true"], {"SHELL": "/bin/bash", "HOME": "/tmp"}), 0)
    print((time.perf_counter() - start) * 1000)
END)py"));
    std::istringstream times{outcome.out.data};
    for (double time = 0; times >> time;) {
        samples.milliseconds.push_back(time);
    }
}

/// A small git repository that the sandbox's user owns.
class repository {
public:
    explicit repository(benchmark_runner& host) {
        host.run_once(make_request(R"sh(set -e
            for n in $(seq 50); do seq -f "def function_%g(): return $n" 40 >"module_$n.py"; done
            jq -n '[range(500) | {id: ., name: "item \(.)"}]' >data.json
            git init -q . && git add . && git -c user.name=b -c user.email=b@localhost commit -qm start
            echo '# changed' >>module_1.py)sh"));
    }

    [[nodiscard]] request make_request(std::string script) const {
        return reuse_request(std::move(script)).workspace(folder_.path);
    }

private:
    scratch_folder folder_;
};

} // namespace

void measure_latency(report& results, std::size_t rounds) {
    const auto fresh = request::script("true");
    const auto row = [&](const std::string& name) -> series& { return results.row(sequential_workload, name); };
    const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds{50}); };
    const exec_container container{fresh};
    auto cold = both_engines();
    auto warm = both_engines();
    for (std::size_t engine = 0; engine < engines.size(); ++engine) {
        cold[engine].run_once(reuse_request("true"));
        cold[engine].run_once(clean_request("true"));
        warm[engine].prewarm(fresh, 1);
    }
    for (std::size_t round = 0; round < 4 * rounds; ++round) {
        repeat_blocking(row(baseline_method), [] { run_on_host("true"); }, 100);
        spawn_in_container(cold[1], row("posix_spawn inside a container"));
        for (std::size_t engine = 0; engine < engines.size(); ++engine) {
            cold[engine].repeat(row(method_name("reuse", engine)), reuse_request("true"), 100);
            cold[engine].repeat(row(method_name("clean", engine)), clean_request("true"), 100);
        }
        for (int sample = 0; sample < 2; ++sample) {
            pause();
            repeat_blocking(row("host posix_spawn after a pause"), [] { run_on_host("true"); }, 1);
            for (std::size_t engine = 0; engine < engines.size(); ++engine) {
                pause();
                warm[engine].repeat(row(method_name("fresh, prewarmed", engine)), fresh, 1);
            }
        }
        for (std::size_t engine = 0; engine < engines.size(); ++engine) {
            cold[engine].repeat(row(method_name("fresh", engine)), fresh, 1);
        }
        repeat_blocking(row("docker exec"), [&] { container.run("true"); }, 1);
        repeat_blocking(row("docker run --rm"), [&] { docker_run(fresh); }, 1);
    }
    const auto& baseline = row(baseline_method);
    for (std::size_t engine = 0; engine < engines.size(); ++engine) {
        const auto ratio = [&](const std::string& mode, double fraction, const series& reference) {
            return row(method_name(mode, engine)).percentile(fraction) / reference.percentile(fraction);
        };
        results.expect_at_most(method_name("reuse", engine) + ": p50 / host baseline's", ratio("reuse", 0.5, baseline),
                               1.25);
        results.expect_at_most(method_name("reuse", engine) + ": p99 / host baseline's", ratio("reuse", 0.99, baseline),
                               3);
        results.expect_at_most(method_name("clean", engine) + ": p50 / host baseline's", ratio("clean", 0.5, baseline),
                               1.5);
        results.expect_at_most(method_name("fresh, prewarmed", engine) + ": p50 / host baseline's",
                               ratio("fresh, prewarmed", 0.5, baseline), 2);
        results.expect_at_most(method_name("fresh", engine) + ": p50 / docker run's",
                               ratio("fresh", 0.5, row("docker run --rm")), 1.1);
    }
}

void measure_throughput(report& results, std::size_t rounds) {
    constexpr std::size_t concurrency = 8;
    const auto fresh = request::script("true");
    const auto row = [&](const std::string& name) -> series& { return results.row(concurrent_workload, name); };
    const exec_container container{fresh};
    auto runners = both_engines();
    for (auto& host : runners) {
        host.prewarm(reuse_request("true"), concurrency);
        host.prewarm(clean_request("true"), concurrency);
    }
    for (std::size_t round = 0; round < rounds; ++round) {
        measure_rate(row(baseline_method), [&](series& samples) {
            repeat_blocking(samples, [] { run_on_host("true"); }, 1000, concurrency);
        });
        for (std::size_t engine = 0; engine < engines.size(); ++engine) {
            measure_rate(row(method_name("reuse", engine)), [&](series& samples) {
                runners[engine].repeat(samples, reuse_request("true"), 1000, concurrency);
            });
            measure_rate(row(method_name("clean", engine)), [&](series& samples) {
                runners[engine].repeat(samples, clean_request("true"), 1000, concurrency);
            });
        }
        // The time includes the removal of the last container.
        for (std::size_t engine = 0; engine < engines.size(); ++engine) {
            measure_rate(row(method_name("fresh", engine)),
                         [&](series& samples) { runners[engine].repeat(samples, fresh, 24, concurrency); });
        }
        measure_rate(row("docker exec"), [&](series& samples) {
            repeat_blocking(samples, [&] { container.run("true"); }, 24, concurrency);
        });
        measure_rate(row("docker run --rm"),
                     [&](series& samples) { repeat_blocking(samples, [&] { docker_run(fresh); }, 24, concurrency); });
    }
    const auto docker_run_rate = row("docker run --rm").rate();
    for (std::size_t engine = 0; engine < engines.size(); ++engine) {
        for (const auto& name : {method_name("reuse", engine), method_name("clean", engine)}) {
            results.expect_at_least(name + ", 8 at once: rate / docker run's", row(name).rate() / docker_run_rate, 100);
            results.expect_at_least(name + ", 8 at once: rate / host's", row(name).rate() / row(baseline_method).rate(),
                                    0.7);
        }
    }
    results.expect_at_least("fresh, docker-api, sustained: rate / docker run's",
                            row(method_name("fresh", 1)).rate() / docker_run_rate, 1.7);
}

void measure_real_work(report& results, std::size_t rounds) {
    const std::array<std::pair<std::string, std::string>, 5> tool_scripts{{
        {"python3", R"(python3 -c 'import json; print(len(json.load(open("data.json"))))')"},
        {"node", R"(node -e 'console.log(require("./data.json").length)')"},
        {"git", "git status --short && git diff --stat"},
        {"jq", "jq 'map(.id) | add' data.json"},
        {"rg", "rg --count function_7 ."},
    }};
    auto runners = both_engines();
    const repository git_repository{runners[0]};
    runners[1].run_once(git_repository.make_request("true"));
    const exec_container container{git_repository.make_request("true")};
    for (std::size_t round = 0; round < 2 * rounds; ++round) {
        for (const auto& [tool, script] : tool_scripts) {
            const auto run_request = git_repository.make_request(script);
            for (std::size_t engine = 0; engine < engines.size(); ++engine) {
                runners[engine].repeat(results.row(tool, method_name("reuse", engine)), run_request, 1);
            }
            repeat_blocking(results.row(tool, "docker exec"), [&] { container.run(*run_request.values().script); }, 1);
            repeat_blocking(results.row(tool, "docker run --rm"), [&] { docker_run(run_request); }, 1);
        }
    }
}

} // namespace bench
