#include "guest/jobs/exclusive_mode.hpp"

#include "guest/jobs/command_files.hpp"
#include "guest/jobs/exclusive_job.hpp"
#include "guest/reset_steps.hpp"

namespace cofferdam::guest {

exclusive_mode::exclusive_mode(environment& env, const launcher& process_launcher, tunnel* network_tunnel,
                               const protocol::setup& setup)
    : environment_(env), launcher_(process_launcher), tunnel_(network_tunnel),
      python_setup_(setup.warm_python ? std::optional{setup.python} : std::nullopt),
      python_(process_launcher, setup.scratch) {}

bool exclusive_mode::allows(protocol::frame_type request, bool jobs_running) const {
    return request == protocol::frame_type::reset || !jobs_running;
}

bool exclusive_mode::start_helpers(std::chrono::milliseconds timeout) {
    // The last run may have killed the template, or changed its limits. The next one must not find out.
    python_.verify();
    if (!python_setup_ || !python_.needs_start(*python_setup_)) {
        return true;
    }
    // The usage counters are read again afterwards, so that no job is charged for this.
    next_resources_.reset();
    environment_.prefer_new_children_for_oom_kill(true);
    python_.start(*python_setup_, false);
    environment_.prefer_new_children_for_oom_kill(false);
    const bool in_time = python_.await_start(timeout);
    if (!in_time) {
        python_.give_up("the imports took over " + std::to_string(timeout.count()) + " ms");
    }
    // Each worker puts back what the imports have left, and a run that starts cold must not find that.
    environment_.wipe();
    return in_time;
}

void exclusive_mode::prepare() {
    if (!next_resources_) {
        next_resources_ = job::resources::with_pipes(environment_);
    }
    if (!dev_null_) {
        dev_null_ = descriptor{::openat(dev_.get(), "null", O_RDONLY | O_CLOEXEC)};
    }
    python_.request_worker();
}

start_result exclusive_mode::start(job::parameters params, const script_text& script) {
    prepare();
    if (params.command.cpu_limit_us != 0 && next_resources_->counters.cpu_us == 0) {
        return {.started_job = nullptr,
                .failure = {.reason = "cpu_time cannot be enforced, because no cgroup counts the command's CPU time",
                            .unenforceable = true}};
    }
    if (auto problem = write_command_files(params.command); !problem.empty()) {
        return {.started_job = nullptr, .failure = {.reason = std::move(problem)}};
    }
    python_.await_worker();
    params.io = *std::exchange(next_resources_, std::nullopt);
    const auto stdio = params.io.stdio_for(params.command, params.input_file, dev_null_);
    const auto worker = python_.launch(params.command, script, stdio);
    const auto child = worker ? launch_result{*worker, std::nullopt} : launcher_.launch(params.command, script, stdio);
    if (step_enabled("reopen-stdin")) {
        dev_null_.close();
    }
    if (child.failure) {
        return {.started_job = nullptr, .failure = *child.failure};
    }
    params.pid = child.pid;
    auto problem = python_.preload_problem(params.command);
    return {.started_job = std::make_unique<exclusive_job>(std::move(params), python_),
            .warm = worker.has_value(),
            .preload_problem = std::move(problem)};
}

void exclusive_mode::on_job_finished(std::vector<descriptor> /*open_pipes*/) {
    if (tunnel_ != nullptr && step_enabled("abort-connections")) {
        tunnel_->abort_all();
    }
}

} // namespace cofferdam::guest
