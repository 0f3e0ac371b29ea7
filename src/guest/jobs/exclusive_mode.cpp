#include "guest/jobs/exclusive_mode.hpp"

#include "guest/jobs/exclusive_job.hpp"

namespace cofferdam::guest {

bool exclusive_mode::allows(protocol::frame_type request, bool jobs_running) const {
    return request == protocol::frame_type::reset || !jobs_running;
}

void exclusive_mode::prepare() {
    if (!next_resources_) {
        next_resources_ = job::resources::with_pipes(environment_);
    }
}

start_result exclusive_mode::start(job::parameters params, const script_text& script) {
    prepare();
    params.io = *std::exchange(next_resources_, std::nullopt);
    const auto& io = params.io;
    const int input = params.command.has_input ? io.in.read.get() : dev_null_.get();
    const auto child = launcher_.launch(params.command, script, {input, io.out.write.get(), io.err.write.get()});
    if (child.failure) {
        return {.started_job = nullptr, .failure = *child.failure};
    }
    params.pid = child.pid;
    return {.started_job = std::make_unique<exclusive_job>(std::move(params))};
}

void exclusive_mode::on_job_finished(std::vector<descriptor> /*open_pipes*/) {
    if (tunnel_ != nullptr) {
        tunnel_->abort_all();
    }
}

} // namespace cofferdam::guest
