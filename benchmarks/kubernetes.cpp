// Measures the host's memory for a pod, and compares runs in pods with `kubectl exec`. This section needs a cluster and
// permission to exec in its pods.

#include "baselines.hpp"
#include "harness.hpp"

#include <fstream>

#include <unistd.h>

namespace bench {
namespace {

using namespace cofferdam;

/// Returns the private memory, in MiB, of the processes whose ids the shell command `list` prints.
double private_memory_mib(const std::string& list) {
    const scratch_folder folder;
    const auto file = folder.path / "kib";
    run_on_host("set -e; for id in $(" + list + "); do cat /proc/$id/status; done | " +
                "awk '/^RssAnon/ { sum += $2 } END { print sum }' >" + file.native());
    double kib = 0;
    if (!(std::ifstream{file} >> kib)) {
        throw std::runtime_error{"no process is listed by: " + list};
    }
    return kib / 1024;
}

/// Measures how much this process and its `kubectl` grow for each further pod. Each pod has moved enough data in both
/// directions to fill its buffers.
void measure_pod_memory(report& results) {
    constexpr std::size_t more_pods = 32;
    auto settings = options_for(engine_kind::kubernetes);
    settings.kubernetes.cpu_request = 0.01;
    settings.pool.max_containers = more_pods + 1;
    benchmark_runner cluster{settings};
    const auto use_pod = [&](std::size_t number) {
        cluster.run_once(reuse_request("cat")
                             .tenant(std::to_string(number))
                             .memory(64UL << 20U)
                             .input(std::string(1UL << 20U, 'x')));
    };
    const auto host = std::to_string(::getpid());
    const auto proxy =
        "for shell in $(pgrep -P " + host + " -x sh); do pgrep -P $shell -x kubectl && echo $shell; done";
    const auto host_and_proxy = "echo " + host + "; " + proxy;

    use_pod(0);
    const auto proxy_alone = private_memory_mib(proxy);
    const auto with_one = private_memory_mib(host_and_proxy);
    for (std::size_t number = 1; number <= more_pods; ++number) {
        use_pod(number);
    }
    if (cluster.runner.stats().containers.idle != more_pods + 1) {
        throw std::runtime_error{"the pool has not kept a pod for each tenant"};
    }
    const auto with_all = private_memory_mib(host_and_proxy);
    results.expect_at_most("the host's memory for a pod, MiB", (with_all - with_one) / more_pods, 1);
    results.machine += " On Kubernetes, a runner's kubectl starts with " + format_number(proxy_alone) +
                       " MiB of private memory, and a pod's runtime shim has " +
                       format_number(private_memory_mib("pgrep -nf '^[^ ]*shim.* k8s.io'")) + " MiB.";
}

} // namespace

void measure_kubernetes(report& results, std::size_t rounds) {
    measure_pod_memory(results);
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
}

} // namespace bench
