#include "harness.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <thread>

namespace {

using namespace bench;

struct section {
    const char* name;
    void (*measure)(report&, std::size_t);
};

constexpr std::array sections{
    section{"latency", measure_latency},
    section{"throughput", measure_throughput},
    section{"containers", measure_new_containers},
    section{"python", measure_python},
    section{"tenants", measure_tenants},
    section{"work", measure_real_work},
    section{"flood", measure_flood},
    section{"sleepers", measure_sleepers},
    section{"queue", measure_queue},
    section{"keys", measure_pool_keys},
    section{"stall", measure_stall},
    section{"fairness", measure_fairness},
    section{"lag", measure_timer_lag},
    section{"workspaces", measure_workspaces},
    section{"sandbox", measure_sandbox},
    section{"interpreter", measure_interpreter},
    section{"ports", measure_ports},
    section{"network", measure_network},
    section{"header", measure_header},
    section{"judge", measure_judge},
    section{"client", measure_client},
    section{"everyday", measure_everyday_work},
    section{"features", measure_features},
    section{"service", measure_service},
    section{"kubernetes", measure_kubernetes},
};

std::string describe_machine() {
    std::string description;
    benchmark_runner host{{}};
    host.runner.async_probe(cofferdam::probe_mode::cached, [&](auto error, const cofferdam::engine_info& info) {
        if (error) {
            throw std::runtime_error{info.error};
        }
        description = std::to_string(std::thread::hardware_concurrency()) + " cores, " + info.architecture +
                      ", Docker " + info.version + " with the " + info.storage_driver + " storage driver.";
    });
    host.run_until_idle();
    return description;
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
    std::ranges::transform(sections, std::back_inserter(all_names), &section::name);
    auto selected_names = all_names;
    std::erase(selected_names, "service");
    std::erase(selected_names, "kubernetes");

    CLI::App program{"Measures Cofferdam beside the host and Docker, and prints a table."};
    program.add_option("--rounds", rounds, "How often each way takes its turn (5)")->check(CLI::Range(1, 100));
    program.add_option("--only", selected_names, "The parts to run (all but service and kubernetes)")
        ->check(CLI::IsMember(all_names))
        ->delimiter(',');
    program.add_option("--save", prefix, "Also write PREFIX.md, PREFIX.json and PREFIX.svg");
    CLI11_PARSE(program, argc, argv);

    report results;
    results.machine = describe_machine();
    for (const auto& [name, measure] : sections) {
        if (std::ranges::count(selected_names, name) != 0) {
            std::cerr << "measuring " << name << '\n';
            measure(results, rounds);
        }
    }
    std::cout << results.markdown(true);
    if (!prefix.empty()) {
        save(prefix + ".md", results.markdown(false));
        save(prefix + ".json", results.json());
        if (std::ranges::count(selected_names, "latency") != 0) {
            save(prefix + ".svg", results.svg());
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
