// Compares runs in pods with `kubectl exec`. This section needs a cluster and permission to exec in its pods.

#include "baselines.hpp"
#include "harness.hpp"

#include <fstream>

namespace bench {
namespace {

using namespace cofferdam;

/// Returns the private memory, in KiB, of the newest process whose command line matches `pattern`.
double private_memory_kib(const std::string& pattern) {
    const scratch_folder folder;
    const auto file = folder.path / "kib";
    run_on_host("awk '/^RssAnon/ { print $2 }' /proc/$(pgrep -nf '" + pattern + "')/status >" + file.native());
    double kib = 0;
    std::ifstream{file} >> kib;
    return kib;
}

} // namespace

void measure_kubernetes(report& results, std::size_t rounds) {
    benchmark_runner cluster{options_for(engine_kind::kubernetes)};
    auto pod = cluster.run_once(reuse_request("echo -n $HOSTNAME")).out.data;
    const std::string workload = "`true` on Kubernetes";
    auto& reuse_samples = results.row(workload, "reuse");
    auto& exec_samples = results.row(workload, "kubectl exec");
    auto& fresh_samples = results.row(workload, "fresh");
    for (std::size_t round = 0; round < rounds; ++round) {
        cluster.repeat(reuse_samples, reuse_request("true"), 200);
        repeat_blocking(
            exec_samples, [&] { kubectl({"exec", pod, "--container=sandbox", "--", "bash", "-c", "true"}); }, 10);
        cluster.repeat(fresh_samples, request::script("true"), 1);
    }
    results.expect_at_least("kubectl exec / reuse", exec_samples.p50() / reuse_samples.p50(), 10);
    results.machine += " On Kubernetes, a pod's attached kubectl has " +
                       format_number(private_memory_kib("^kubectl attach " + pod) / 1024) +
                       " MiB of private memory, and its runtime shim " +
                       format_number(private_memory_kib("^[^ ]*shim.* k8s.io") / 1024) + " MiB.";
}

} // namespace bench
