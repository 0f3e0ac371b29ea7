#include "guest/sandbox/shell.hpp"

#include <csignal>

namespace cofferdam::guest {
namespace {

/// How long a shell has to abandon a command whose processes have been killed. After that the shell is killed too.
constexpr std::chrono::milliseconds shell_abandon_timeout{500};

/// The intervals at which the peak memory of a shell's children is read: while it rises, and at most.
constexpr std::chrono::milliseconds min_peak_interval{2};
constexpr std::chrono::milliseconds max_peak_interval{8};

/// A command in a persistent shell.
class shell_job final : public resident_job {
public:
    shell_job(parameters params, const process_tracker& tracker, std::uint64_t tag, std::shared_ptr<shell> job_shell)
        : resident_job(std::move(params), tracker, tag, *job_shell, shell_abandon_timeout),
          shell_(std::move(job_shell)) {
        pause_input(true);
    }

    [[nodiscard]] clock::time_point next_tick() const override {
        return std::min(tagged_job::next_tick(), exited_ ? clock::time_point::max() : next_peak_sample_);
    }

    void signal(int number) override {
        if (exited_) {
            return;
        }
        // A signal that would end an ordinary command's shell makes this shell abandon the command.
        if (number == SIGINT || number == SIGTERM || number == SIGKILL || number == SIGHUP) {
            ending_signal_ = number;
            shell_->interrupt();
        }
        // The shell's process group is not signalled: it also holds what earlier commands left in the background.
        signal_tagged_processes(number);
    }

    void on_quiesce() override {
        // A command that the shell has already finished keeps its own result.
        shell_->read_reports();
        record_reported_status();
        tagged_job::on_quiesce();
    }

    bool ready_to_finish() override {
        if (!exited_ && clock::now() >= next_peak_sample_) {
            sample_peak_memory();
        }
        pause_input(!shell_->opened_input());
        if (input_closed() && !exited_) {
            shell_->unblock_input_readers();
        }
        record_reported_status();
        if (shell_->alive() && (shell_->broken() || is_overdue())) {
            ::kill(pid_, SIGKILL);
        }
        return tagged_job::ready_to_finish() && !(shell_->alive() && shell_->broken());
    }

private:
    /// The kernel tells a process's peak only to the parent that reaps it, which is the shell. So it is read while the
    /// process lives.
    void sample_peak_memory() {
        // No process can have grown unless the container has used CPU time, beyond what this check itself takes.
        const auto cpu_us = environment_.counters().cpu_us;
        const bool idle = cpu_us != 0 && cpu_us - cpu_us_at_last_search_ < 1000;
        const auto peak = idle ? 0 : tracker_.largest_peak_of(tag_, pid_);
        cpu_us_at_last_search_ = idle ? cpu_us_at_last_search_ : cpu_us;
        peak_interval_ = peak > last_peak_ ? min_peak_interval : std::min(2 * peak_interval_, max_peak_interval);
        next_peak_sample_ = clock::now() + peak_interval_;
        last_peak_ = idle ? last_peak_ : peak;
        report_.peak_memory_bytes = std::max(report_.peak_memory_bytes, peak);
    }

    /// Records the command's exit, if the shell has reported it.
    void record_reported_status() {
        if (const auto status = shell_->status(); status && !exited_) {
            const int stop_signal = phase_ == phase::killing ? SIGKILL : SIGTERM;
            record_exit(*status, report_.stopped ? stop_signal : ending_signal_);
        }
    }

    void stop_processes(bool gently) override {
        if (phase_ == phase::running && !exited_) {
            shell_->interrupt();
        }
        resident_job::stop_processes(gently);
    }

    void clean_up() override {
        shell_->remove_files();
        resident_job::clean_up();
    }

    std::shared_ptr<shell> shell_;
    int ending_signal_ = 0;
    std::chrono::milliseconds peak_interval_ = min_peak_interval;
    clock::time_point next_peak_sample_ = clock::now() + peak_interval_;
    std::uint64_t last_peak_ = 0;
    std::uint64_t cpu_us_at_last_search_ = 0;
};

} // namespace

std::unique_ptr<job> make_shell_job(job::parameters params, const process_tracker& tracker, std::uint64_t tag,
                                    std::shared_ptr<shell> job_shell) {
    return std::make_unique<shell_job>(std::move(params), tracker, tag, std::move(job_shell));
}

} // namespace cofferdam::guest
