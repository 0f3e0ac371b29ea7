#include "guest/sandbox/resident.hpp"

#include "guest/users.hpp"

#include <algorithm>

namespace cofferdam::guest {

bool resident_process::runs_as(const std::optional<user_ids>& other_user) const {
    return other_user && other_user_ ? other_user->text() == other_user_->text() : !other_user && !other_user_;
}

bool resident_process::set_tag(std::uint64_t tag) const {
    const auto tag_process = [&] { return process_tracker::set_tag(pid_, tag); };
    return other_user_ ? with_real_user(*other_user_, tag_process) : tag_process();
}

std::uint64_t resident_process::cpu_us() const {
    return alive_ ? own_cpu_us(pid_).value_or(0) + children_cpu_us(read_short(proc_stat_)) : 0;
}

protocol::command resident_process::start_command(std::vector<std::string> argv, const protocol::command& first_job) {
    protocol::command command;
    command.argv = std::move(argv);
    command.env = first_job.shell_env;
    command.cwd = first_job.shell_cwd;
    command.user = first_job.user;
    command.unbuffered = first_job.unbuffered;
    command.file_size_limit = first_job.file_size_limit;
    command.stack = first_job.stack;
    return command;
}

void resident_process::on_started(pid_t started, const process_tracker& tracker) {
    pid_ = started;
    alive_ = true;
    proc_stat_ = tracker.open_proc_file(pid_, "stat");
}

resident_job::resident_job(parameters params, const process_tracker& tracker, std::uint64_t tag,
                           const resident_process& process, std::chrono::milliseconds time_to_give_up)
    : tagged_job(std::move(params), tracker, tag), process_(process), cpu_us_before_(process.cpu_us()),
      time_to_give_up_(time_to_give_up) {
    meter_.add_earlier_children(cpu_us_before_ - std::min(cpu_us_before_, own_cpu_us(pid_).value_or(0)));
}

void resident_job::on_child_exit(const child_exit& child) {
    auto seen = child;
    if (child.pid == pid_) {
        // The kernel's figure is the peak of the process's whole life, not of this job.
        seen.usage.ru_maxrss = 0;
    }
    tagged_job::on_child_exit(seen);
}

void resident_job::stop_processes(bool gently) {
    if (!gently) {
        kill_at_ = std::min(kill_at_, clock::now() + time_to_give_up_);
    }
    tagged_job::stop_processes(gently);
}

std::uint64_t resident_job::tagged_cpu_us(bool sample) {
    const auto total_us = tagged_job::tagged_cpu_us(sample) + (sample ? 0 : process_.cpu_us());
    return total_us - std::min(total_us, cpu_us_before_);
}

std::uint64_t resident_job::cpu_us(std::uint64_t container_cpu_us) {
    // When the process waits for an earlier job's background process, it gets all of that one's time at once.
    const auto used_us = tagged_job::cpu_us(container_cpu_us);
    return container_cpu_us > 0 ? std::min(used_us, container_cpu_us) : used_us;
}

} // namespace cofferdam::guest
