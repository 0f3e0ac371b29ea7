// A long-lived sandbox beside the host, `docker exec` and `docker cp`.

#include "baselines.hpp"
#include "harness.hpp"

#include <fstream>
#include <sstream>

#include <malloc.h>

namespace bench {
namespace {

using namespace cofferdam;

class tenant {
public:
    explicit tenant(const request& model) : box(host_.runner.make_sandbox(model)) { once(request::script("true")); }

    template <class Deferred>
    void on_files(Deferred operation) {
        std::move(operation)([](error_code error, const file_report& report) {
            if (error) {
                throw std::runtime_error{report.error};
            }
        });
        host_.drive();
    }

    std::string once(const request& asked) {
        std::string out;
        box.async_run(asked, [&](error_code, result outcome) {
            require_success(outcome);
            out = std::move(outcome.out.data);
        });
        host_.drive();
        return out;
    }

private:
    subject host_{on(engine_kind::docker_api)};

public:
    sandbox box;
};

void measure_commands(report& all, std::size_t rounds) {
    tenant one{request::script({})};
    const std::string work = "`true` in a sandbox";
    auto& floor = all.of(work, "posix_spawn on the host");
    auto& builtin = all.of(work, "a persistent shell");
    auto& alone = all.of(work, "a new bash");
    for (std::size_t round = 0; round < rounds; ++round) {
        repeat_blocking(floor, [] { run_on_host("true"); }, 200);
        repeat_blocking(builtin, [&] { one.once(request::script("true").shell("main")); }, 200);
        repeat_blocking(alone, [&] { one.once(request::script("true")); }, 200);
    }
    all.at_most("a builtin in a persistent shell / the floor", builtin.p50() / floor.p50(), 0.5);
}

/// In a workspace on the disk, since `docker cp` cannot reach a folder in memory.
void measure_files(report& all, std::size_t rounds) {
    const scratch_folder work;
    const scratch_folder host;
    const auto model = request::script({}).workspace(work.path);
    const auto inside = model.values().workspace_mount;
    tenant one{model};
    const exec_target other{model};
    std::ofstream{work.path / "small"} << std::string(4096, 'x');
    const auto big = host.path / "big";
    run_on_host("head -c 50M /dev/urandom >" + big.native());

    auto& read = all.of("reading 4 KiB", "async_read_file");
    auto& cat = all.of("reading 4 KiB", "docker exec cat");
    for (std::size_t round = 0; round < rounds; ++round) {
        repeat_blocking(read, [&] { one.on_files(one.box.async_read_file("small")); }, 200);
        repeat_blocking(cat, [&] { docker({"exec", other.name(), "cat", "small"}); }, 10);
    }
    all.at_least("docker exec cat / a small read", cat.p50() / read.p50(), 50);

    const auto compare = [&](const std::string& way, const std::filesystem::path& made, const auto& ours,
                             const auto& theirs) {
        auto& first = all.of("copying 50 MiB " + way, "async_copy_" + way);
        auto& second = all.of("copying 50 MiB " + way, "docker cp");
        for (std::size_t round = 0; round < 2 * rounds; ++round) {
            std::filesystem::remove(made);
            repeat_blocking(first, ours, 1);
            run_program({"cmp", big, made});
            std::filesystem::remove(made);
            repeat_blocking(second, theirs, 1);
        }
        all.at_most("copying 50 MiB " + way + " / docker cp", first.p50() / second.p50(), 1);
    };
    compare(
        "in", work.path / "big", [&] { one.on_files(one.box.async_copy_in(big, ".")); },
        [&] { docker({"cp", big, other.name() + ':' + inside}); });
    std::filesystem::create_directory(host.path / "out");
    compare(
        "out", host.path / "out/big", [&] { one.on_files(one.box.async_copy_out("big", host.path / "out")); },
        [&] { docker({"cp", other.name() + ':' + inside + "/big", host.path / "out"}); });
}

void measure_growth(report& all) {
    tenant one{request::script({})};
    const std::array mix{request::script("echo $((++n))").shell("main"), request::script("(true &); echo orphan"),
                         request::script("cat").shell("main").input("input"), request::argv({"echo", "direct"})};
    struct state {
        double host_kib = 0;
        double inside_kib = 0;
        double processes = 0;
    };
    const auto after = [&](std::size_t commands) {
        for (std::size_t i = 0; i < commands; ++i) {
            one.once(mix.at(i % mix.size()));
        }
        state now{.host_kib = static_cast<double>(::mallinfo2().uordblks) / 1024};
        std::istringstream{one.once(request::script(
            "sleep .2; awk '/^Rss(Anon|Shmem)/ { sum += $2 } END { print sum, ARGC - 1 }' /proc/[0-9]*/status; :"))} >>
            now.inside_kib >> now.processes;
        return now;
    };
    const auto early = after(1'000);
    const auto late = after(10'000);
    all.at_most("after 10,000 more commands in a sandbox: the host's heap / before", late.host_kib / early.host_kib,
                1.1);
    all.at_most("the same: its processes' memory / before", late.inside_kib / early.inside_kib, 1.1);
    all.at_most("the same: its processes / before", late.processes / early.processes, 1);
}

} // namespace

void measure_sandbox(report& all, std::size_t rounds) {
    measure_commands(all, rounds);
    measure_files(all, rounds);
    measure_growth(all);
}

} // namespace bench
