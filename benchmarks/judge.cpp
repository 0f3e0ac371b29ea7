// Measures what a judge needs: a CPU limit, a test case of a compiled program, and a quiet tenant during a flood.

#include "../examples/judge/grading.hpp"
#include "baselines.hpp"
#include "harness.hpp"

#include <boost/asio/co_spawn.hpp>

#include <algorithm>
#include <fstream>

namespace bench {
namespace {

using namespace cofferdam;
using namespace std::chrono_literals;

constexpr const char* judge_image = "cofferdam-judge:latest";

constexpr const char* sorting_source = R"(#include <stdio.h>
#include <stdlib.h>
static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }
int main(void) {
    static int numbers[100000];
    int count = 0;
    while (scanf("%d", &numbers[count]) == 1) ++count;
    qsort(numbers, count, sizeof *numbers, compare);
    printf("%d\n", numbers[count / 2]);
})";

/// Returns the numbers below `count`, a power of 10, out of order.
judge::test_case sorting_case(std::size_t count) {
    judge::test_case test{"", std::to_string(count / 2)};
    for (std::size_t i = 0; i < count; ++i) {
        test.input += std::to_string(i * 7919 % count) + '\n';
    }
    return test;
}

void measure_cpu_limit(report& results, std::size_t rounds) {
    benchmark_runner host{options_for(engine_kind::docker_api)};
    const auto unlimited = clean_request("true");
    host.run_once(unlimited);
    auto& without = results.row("`true` under clean", "no CPU limit");
    auto& with = results.row("`true` under clean", "with a CPU limit");
    for (std::size_t turn = 0; turn < 20 * rounds; ++turn) {
        host.repeat(without, unlimited, 20);
        host.repeat(with, request{unlimited}.cpu_time(1s), 20);
    }
    results.expect_at_most("a run with a CPU limit / without", with.p50() / without.p50(), 1.05);
}

void measure_compiled_cases(report& results, std::size_t rounds) {
    benchmark_runner host{options_for(engine_kind::docker_api)};
    const auto model = clean_request("").image(judge_image);
    const auto compiled =
        host.run_once(model.with_script("gcc -O2 -o main -x c -").input(sorting_source).collect("main"));
    const auto& binary = compiled.files.at("main");
    const scratch_folder folder;
    std::ofstream{folder.path / "main"} << binary;
    std::filesystem::permissions(folder.path / "main", compiled.file_modes.at("main"));

    for (const std::size_t count : {10UL, 10'000UL}) {
        const auto input = sorting_case(count).input;
        const auto run =
            model.with_argv({"./main"}).file("main", binary, compiled.file_modes.at("main")).input(input).cpu_time(1s);
        const auto name = "a C program that sorts " + std::to_string(count) + " numbers";
        auto& on_host = results.row(name, "on the host");
        auto& under_clean = results.row(name, "under clean, with its binary");
        const auto run_on_the_host = [&] { run_with_input({folder.path / "main"}, input); };
        for (std::size_t turn = 0; turn < 4 * rounds; ++turn) {
            repeat_blocking(on_host, run_on_the_host, 50);
            host.repeat(under_clean, run, 50);
        }
        results.expect_at_most(name + ": under clean / on the host", under_clean.p50() / on_host.p50(), 2);
    }
}

/// Grades submissions as the judge's server does, without HTTP.
class judge_clients {
public:
    /// Grades one submission of the quiet tenant.
    void submit_quietly() {
        bool done = false;
        submit("quiet", [&] { done = true; });
        run_until([&] { return done; });
    }

    /// Keeps 32 submissions of another tenant in progress.
    void begin_flood() {
        flooding_ = true;
        for (int i = 0; i < 32; ++i) {
            flood();
        }
        // The submissions begin together, and take a while to spread over their phases.
        const auto enough = graded_ + 32;
        run_until([&] { return graded_ >= enough; });
    }

    void end_flood() {
        flooding_ = false;
        run_until([this] { return in_progress_ == 0; });
    }

private:
    void submit(const char* tenant, std::function<void()> on_graded) {
        const judge::submission entry{tenant, judge::language::c, sorting_source,
                                      std::vector(10, sorting_case(10'000))};
        ++in_progress_;
        boost::asio::co_spawn(host_.context, judge::grade(host_.runner, judge_image, entry),
                              [this, on_graded = std::move(on_graded)](const std::exception_ptr& thrown,
                                                                       const judge::grade_report& graded) {
                                  if (thrown) {
                                      std::rethrow_exception(thrown);
                                  }
                                  if (std::ranges::count(graded.cases, "accepted", &judge::case_report::verdict) !=
                                      10) {
                                      throw std::runtime_error{"a right submission was not accepted"};
                                  }
                                  --in_progress_;
                                  ++graded_;
                                  on_graded();
                              });
    }

    void flood() {
        if (flooding_) {
            submit("flood", [this] { flood(); });
        }
    }

    void run_until(const std::function<bool()>& done) {
        host_.context.restart();
        while (!done()) {
            host_.context.run_one();
        }
    }

    benchmark_runner host_{judge::runner_options()};
    bool flooding_ = false;
    std::size_t in_progress_ = 0;
    std::size_t graded_ = 0;
};

void measure_flooded_judge(report& results, std::size_t rounds) {
    judge_clients clients;
    auto& alone = results.row("a submission in C with 10 cases", "alone");
    auto& in_flood = results.row("a submission in C with 10 cases", "while another tenant floods the judge");
    const auto time_submissions = [&](series& samples) {
        for (int i = 0; i < 10; ++i) {
            const auto began = clock::now();
            clients.submit_quietly();
            samples.milliseconds.push_back(milliseconds_since(began));
        }
    };
    for (std::size_t round = 0; round < rounds; ++round) {
        clients.begin_flood();
        time_submissions(in_flood);
        clients.end_flood();
        time_submissions(alone);
    }
    results.expect_at_most("a quiet tenant's submission: during a flood / alone", in_flood.p50() / alone.p50(), 2);
}

} // namespace

void measure_judge(report& results, std::size_t rounds) {
    measure_cpu_limit(results, rounds);
    measure_compiled_cases(results, rounds);
    measure_flooded_judge(results, rounds);
}

} // namespace bench
