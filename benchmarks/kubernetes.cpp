// Pods beside `kubectl exec`. It needs a cluster, and the right to exec.

#include "baselines.hpp"
#include "harness.hpp"

#include <fstream>

namespace bench {
namespace {

using namespace cofferdam;

/// In KiB, of the process whose command line has `pattern`.
double private_memory_of(const std::string& pattern) {
    const scratch_folder folder;
    const auto file = folder.path / "kib";
    run_on_host("awk '/^RssAnon/ { print $2 }' /proc/$(pgrep -nf '" + pattern + "')/status >" + file.native());
    double kib = 0;
    std::ifstream{file} >> kib;
    return kib;
}

} // namespace

void measure_kubernetes(report& all, std::size_t rounds) {
    subject cluster{on(engine_kind::kubernetes)};
    auto pod = cluster.once(reused("echo -n $HOSTNAME")).out.data;
    const std::string work = "`true` on Kubernetes";
    auto& again = all.of(work, "reuse");
    auto& exec = all.of(work, "kubectl exec");
    auto& anew = all.of(work, "fresh");
    for (std::size_t round = 0; round < rounds; ++round) {
        cluster.repeat(again, reused("true"), 200);
        repeat_blocking(exec, [&] { kubectl({"exec", pod, "--container=sandbox", "--", "bash", "-c", "true"}); }, 10);
        cluster.repeat(anew, request::script("true"), 1);
    }
    all.at_least("kubectl exec / reuse", exec.p50() / again.p50(), 10);
    all.machine += " On Kubernetes, a pod's attached kubectl has " +
                   rounded(private_memory_of("^kubectl attach " + pod) / 1024) +
                   " MiB of private memory, and its runtime shim " +
                   rounded(private_memory_of("^[^ ]*shim.* k8s.io") / 1024) + " MiB.";
}

} // namespace bench
