// Compares a long-lived sandbox with the host, `docker exec` and `docker cp`.

#include "baselines.hpp"
#include "harness.hpp"

#include <fstream>
#include <sstream>

#include <malloc.h>

namespace bench {
namespace {

using namespace cofferdam;

class benchmark_sandbox {
public:
    explicit benchmark_sandbox(const request& request_template) : handle(host_.runner.make_sandbox(request_template)) {
        run_once(request::script("true"));
    }

    template <class Deferred>
    void run_file_operation(Deferred operation) {
        std::move(operation)([](error_code error, const file_report& report) {
            if (error) {
                throw std::runtime_error{report.error};
            }
        });
        host_.run_until_idle();
    }

    std::string run_once(const request& run_request) {
        std::string out;
        handle.async_run(run_request, [&](error_code, result outcome) {
            require_success(outcome);
            out = std::move(outcome.out.data);
        });
        host_.run_until_idle();
        return out;
    }

private:
    benchmark_runner host_{options_for(engine_kind::docker_api)};

public:
    sandbox handle;
};

void measure_commands(report& results, std::size_t rounds) {
    benchmark_sandbox session{request::script({})};
    const std::string workload = "`true` in a sandbox";
    auto& baseline = results.row(workload, "posix_spawn on the host");
    auto& persistent_shell = results.row(workload, "a persistent shell");
    auto& new_shell = results.row(workload, "a new bash");
    for (std::size_t round = 0; round < rounds; ++round) {
        repeat_blocking(baseline, [] { run_on_host("true"); }, 200);
        repeat_blocking(persistent_shell, [&] { session.run_once(request::script("true").shell("main")); }, 200);
        repeat_blocking(new_shell, [&] { session.run_once(request::script("true")); }, 200);
    }
    results.expect_at_most("a builtin in a persistent shell / the host baseline",
                           persistent_shell.p50() / baseline.p50(), 0.5);
}

/// Compares the default sandbox with one that runs the same image as built, and as root.
void measure_as_built(report& results, std::size_t rounds) {
    const auto as_built = request::script({}).as_built().user("root");
    benchmark_sandbox default_session{request::script({})};
    benchmark_sandbox as_built_session{as_built};
    const exec_container container{as_built};
    const std::string workload = "`true` as root, as built";
    auto& in_default = results.row(workload, "a default sandbox, for comparison");
    auto& in_as_built = results.row(workload, "an as-built sandbox");
    auto& by_exec = results.row(workload, "docker exec");
    for (std::size_t round = 0; round < 4 * rounds; ++round) {
        repeat_blocking(in_default, [&] { default_session.run_once(request::script("true")); }, 100);
        repeat_blocking(in_as_built, [&] { as_built_session.run_once(request::script("true")); }, 100);
        repeat_blocking(by_exec, [&] { container.run("true"); }, 3);
    }
    results.expect_at_most("a command in an as-built sandbox / in a default one", in_as_built.p50() / in_default.p50(),
                           1.1);
    results.expect_at_least("docker exec / a command in an as-built sandbox", by_exec.p50() / in_as_built.p50(), 30);
}

/// Measures file operations. The workspace is on disk, since `docker cp` cannot reach a folder in memory.
void measure_files(report& results, std::size_t rounds) {
    const scratch_folder workspace_folder;
    const scratch_folder host_folder;
    const auto request_template = request::script({}).workspace(workspace_folder.path);
    const auto mount_path = request_template.values().workspace_mount;
    benchmark_sandbox session{request_template};
    const exec_container container{request_template};
    std::ofstream{workspace_folder.path / "small"} << std::string(4096, 'x');
    const auto big_file = host_folder.path / "big";
    run_on_host("head -c 50M /dev/urandom >" + big_file.native());

    auto& read_samples = results.row("reading 4 KiB", "async_read_file");
    auto& cat_samples = results.row("reading 4 KiB", "docker exec cat");
    for (std::size_t round = 0; round < rounds; ++round) {
        repeat_blocking(
            read_samples, [&] { session.run_file_operation(session.handle.async_read_file("small")); }, 200);
        repeat_blocking(cat_samples, [&] { docker({"exec", container.name(), "cat", "small"}); }, 10);
    }
    results.expect_at_least("docker exec cat / a small read", cat_samples.p50() / read_samples.p50(), 50);

    const auto compare = [&](const std::string& direction, const std::filesystem::path& destination,
                             const auto& cofferdam_copy, const auto& docker_copy) {
        auto& cofferdam_samples = results.row("copying 50 MiB " + direction, "async_copy_" + direction);
        auto& docker_samples = results.row("copying 50 MiB " + direction, "docker cp");
        for (std::size_t round = 0; round < 2 * rounds; ++round) {
            std::filesystem::remove(destination);
            repeat_blocking(cofferdam_samples, cofferdam_copy, 1);
            run_program({"cmp", big_file, destination});
            std::filesystem::remove(destination);
            repeat_blocking(docker_samples, docker_copy, 1);
        }
        results.expect_at_most("copying 50 MiB " + direction + " / docker cp",
                               cofferdam_samples.p50() / docker_samples.p50(), 1);
    };
    compare(
        "in", workspace_folder.path / "big",
        [&] { session.run_file_operation(session.handle.async_copy_in(big_file, ".")); },
        [&] { docker({"cp", big_file, container.name() + ':' + mount_path}); });
    std::filesystem::create_directory(host_folder.path / "out");
    compare(
        "out", host_folder.path / "out/big",
        [&] { session.run_file_operation(session.handle.async_copy_out("big", host_folder.path / "out")); },
        [&] { docker({"cp", container.name() + ':' + mount_path + "/big", host_folder.path / "out"}); });
}

void measure_growth(report& results) {
    benchmark_sandbox session{request::script({})};
    const std::array requests{request::script("echo $((++n))").shell("main"), request::script("(true &); echo orphan"),
                              request::script("cat").shell("main").input("input"), request::argv({"echo", "direct"})};
    struct resource_usage {
        double host_kib = 0;
        double sandbox_kib = 0;
        double processes = 0;
    };
    const auto usage_after = [&](std::size_t command_count) {
        for (std::size_t i = 0; i < command_count; ++i) {
            session.run_once(requests.at(i % requests.size()));
        }
        resource_usage usage{.host_kib = static_cast<double>(::mallinfo2().uordblks) / 1024};
        std::istringstream{session.run_once(request::script(
            "sleep .2; awk '/^Rss(Anon|Shmem)/ { sum += $2 } END { print sum, ARGC - 1 }' /proc/[0-9]*/status; :"))} >>
            usage.sandbox_kib >> usage.processes;
        return usage;
    };
    const auto early = usage_after(1'000);
    const auto late = usage_after(10'000);
    results.expect_at_most("after 10,000 more commands in a sandbox: the host's heap / before",
                           late.host_kib / early.host_kib, 1.1);
    results.expect_at_most("the same: its processes' memory / before", late.sandbox_kib / early.sandbox_kib, 1.1);
    results.expect_at_most("the same: its processes / before", late.processes / early.processes, 1);
}

} // namespace

void measure_sandbox(report& results, std::size_t rounds) {
    measure_commands(results, rounds);
    measure_as_built(results, rounds);
    measure_files(results, rounds);
    measure_growth(results);
}

} // namespace bench
