#include "harness.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <thread>

namespace {

using namespace bench;

struct part {
    const char* name;
    void (*measure)(report&, std::size_t);
};

constexpr std::array parts{
    part{"latency", measure_latency},       part{"throughput", measure_throughput}, part{"work", measure_real_work},
    part{"flood", measure_flood},           part{"sleepers", measure_sleepers},     part{"queue", measure_queue},
    part{"stall", measure_stall},           part{"fairness", measure_fairness},     part{"lag", measure_timer_lag},
    part{"workspaces", measure_workspaces}, part{"sandbox", measure_sandbox},       part{"network", measure_network},
    part{"header", measure_header},         part{"kubernetes", measure_kubernetes},
};

std::string describe_machine() {
    std::string text;
    subject one{{}};
    one.runner.async_probe(cofferdam::probe_mode::cached, [&](auto error, const cofferdam::engine_info& info) {
        if (error) {
            throw std::runtime_error{info.error};
        }
        text = std::to_string(std::thread::hardware_concurrency()) + " cores, " + info.architecture + ", Docker " +
               info.version + " with the " + info.storage_driver + " storage driver.";
    });
    one.drive();
    return text;
}

void save(const std::string& path, const std::string& content) {
    if (!(std::ofstream{path} << content << std::flush)) {
        throw std::runtime_error{"cannot write " + path};
    }
}

int benchmark(int argc, char** argv) {
    std::size_t rounds = 5;
    std::string prefix;
    std::vector<std::string> all_names;
    std::ranges::transform(parts, std::back_inserter(all_names), &part::name);
    auto chosen = all_names;
    std::erase(chosen, "kubernetes");

    CLI::App program{"Measures Cofferdam beside the host and Docker, and prints a table."};
    program.add_option("--rounds", rounds, "How often each way takes its turn (5)")->check(CLI::Range(1, 100));
    program.add_option("--only", chosen, "The parts to run (all but kubernetes)")
        ->check(CLI::IsMember(all_names))
        ->delimiter(',');
    program.add_option("--save", prefix, "Also write PREFIX.md, PREFIX.json and PREFIX.svg");
    CLI11_PARSE(program, argc, argv);

    report all;
    all.machine = describe_machine();
    for (const auto& [name, measure] : parts) {
        if (std::ranges::count(chosen, name) != 0) {
            std::cerr << "measuring " << name << '\n';
            measure(all, rounds);
        }
    }
    std::cout << all.markdown();
    if (!prefix.empty()) {
        save(prefix + ".md", all.markdown());
        save(prefix + ".json", all.json());
        if (std::ranges::count(chosen, "latency") != 0) {
            save(prefix + ".svg", all.svg());
        }
    }
    return 0;
}

} // namespace

int main(int argc, char** argv) {
    try {
        return benchmark(argc, argv);
    } catch (const std::exception& thrown) {
        std::cerr << "benchmark: " << thrown.what() << '\n';
        return 1;
    }
}
