#include "guest/jobs/exclusive_job.hpp"

#include "guest/reset_steps.hpp"

#include <algorithm>
#include <csignal>

#include <sys/wait.h>

namespace cofferdam::guest {

void exclusive_job::on_child_exit(const child_exit& child) {
    if (python_.on_child_exit(child)) {
        return;
    }
    no_children_left_ = child.pid < 0 || (child.pid == 0 && exited_ && python_.only_helpers_remain());
    add_usage(child);
    job::on_child_exit(child);
}

bool exclusive_job::ready_to_finish() {
    if (!exited_ || no_children_left_ || killed_) {
        return exited_;
    }
    // A stopped job waits for all of its processes: a shell dies of SIGTERM at once, but the grace period is for its
    // children too.
    return !report_.stopped && output_wait_over();
}

void exclusive_job::stop_processes(bool gently) {
    if (gently) {
        signal(SIGTERM);
    } else {
        killed_ = true;
        kill_all();
    }
}

void exclusive_job::kill_all() {
    environment_.kill_processes();
    python_.end_helpers();
}

std::uint64_t exclusive_job::cpu_us(std::uint64_t container_cpu_us) {
    // The cgroup also counts children that nobody waited for.
    return std::max(report_.cpu_us, container_cpu_us);
}

void exclusive_job::clean_up() {
    const auto reap = [&](int options) {
        const auto child = reap_child(options);
        on_child_exit(child);
        return child.pid;
    };
    // Every orphan becomes the guest's child, so having no child proves that no process is left.
    while (!no_children_left_ && step_enabled("kill-processes")) {
        if (reap(WNOHANG) == 0 && !no_children_left_) {
            kill_all();
            reap(0);
        }
    }
    report_.peak_memory_bytes =
        std::max(report_.peak_memory_bytes, without_input(environment_.peak_memory_since(counters_before())));
}

} // namespace cofferdam::guest
