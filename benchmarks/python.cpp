// Compares warm Python under clean isolation with `python3 -c` on the host.

#include "baselines.hpp"
#include "harness.hpp"

namespace bench {
namespace {

using namespace cofferdam;

constexpr std::size_t concurrency = 8;

/// `warm` is a Python request under `clean`.
void compare_with_host(report& results, std::size_t rounds, const std::string& name, const request& warm,
                       double target) {
    const auto& source = warm.values().argv.back();
    const auto on_host = [&] { run_program({HOST_PYTHON, "-c", source}); };
    const auto cold = warm.with_argv(warm.values().argv);

    benchmark_runner host{options_for(engine_kind::docker_api)};
    host.prewarm(warm, concurrency);
    host.run_once(cold);
    auto& host_alone = results.row(name + ", one at a time", "python3 -c on the host");
    auto& cold_alone = results.row(name + ", one at a time", "python3 -c under clean");
    auto& warm_alone = results.row(name + ", one at a time", "warm under clean");
    auto& host_at_once = results.row(name + ", 8 at once", "python3 -c on the host");
    auto& warm_at_once = results.row(name + ", 8 at once", "warm under clean");
    for (std::size_t round = 0; round < rounds; ++round) {
        repeat_blocking(host_alone, on_host, 20);
        host.repeat(cold_alone, cold, 10);
        host.repeat(warm_alone, warm, 100);
        measure_rate(host_at_once, [&](series& samples) { repeat_blocking(samples, on_host, 48, concurrency); });
        measure_rate(warm_at_once, [&](series& samples) { host.repeat(samples, warm, 400, concurrency); });
    }
    results.expect_at_least(name + ": the host's p50 / warm's", host_alone.p50() / warm_alone.p50(), target);
    results.expect_at_least(name + ", 8 at once: warm's rate / the host's", warm_at_once.rate() / host_at_once.rate(),
                            target);
}

} // namespace

void measure_python(report& results, std::size_t rounds) {
    auto small = request::python(R"(import collections, json, math, re, typing
def count(text: str) -> typing.Dict[str, int]:
    return collections.Counter(re.findall(r"\w+", text))
print(json.dumps(count("to be or not to be")), math.sqrt(2)))");
    for (const char* name : {"collections", "json", "math", "re", "typing"}) {
        small.preload(name);
    }
    small.isolation(isolation::clean);
    compare_with_host(results, rounds, "Python with five imports", small, 4);

    auto with_numpy = small.with_python(small.values().argv.back() +
                                        "\nimport numpy\nprint(numpy.arange(100).reshape(10, 10).sum())");
    with_numpy.image("cofferdam-benchmark:python").preload("numpy");
    compare_with_host(results, rounds, "Python with numpy", with_numpy, 10);
}

} // namespace bench
