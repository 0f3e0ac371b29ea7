#include "guest/sandbox/shell.hpp"

#include <csignal>

namespace cofferdam::guest {
namespace {

/// For a shell to abandon a command whose processes have been killed. Then it is killed too.
constexpr std::chrono::milliseconds patience{500};

class shell_job final : public tagged_job {
public:
    shell_job(setting given, const process_tracker& all, std::uint64_t tag, std::shared_ptr<shell> in)
        : tagged_job(std::move(given), all, tag), shell_(std::move(in)), cpu_us_before_(shell_->cpu_us()) {
        hold_input(true);
    }

    void signal(int number) override {
        // The shell's process group also has what earlier commands left in the background.
        if (exited_) {
            return;
        }
        // What would end a shell of the command's own ends the command.
        if (number == SIGINT || number == SIGTERM || number == SIGKILL || number == SIGHUP) {
            ended_by_ = number;
            shell_->interrupt();
        }
        signal_members(number);
    }

    void on_death(const dead_child& child) override {
        if (child.pid == pid_ && !exited_) {
            tagged_job::on_death(child);
            report_.cpu_us -= std::min(report_.cpu_us, cpu_us_before_);
            // That peak is of the shell's whole life.
            report_.peak_memory_bytes = 0;
        }
    }

    bool over() override {
        hold_input(!shell_->opened_input());
        if (input_closed() && !exited_) {
            shell_->release_readers();
        }
        if (const auto status = shell_->status(); status && !exited_) {
            report_.cpu_us = std::max(shell_->cpu_us(), cpu_us_before_) - cpu_us_before_;
            const int stopped_by = phase_ == phase::killing ? SIGKILL : SIGTERM;
            record_end(*status, report_.stopped ? stopped_by : ended_by_);
        }
        if (shell_->alive() && (shell_->broken() || (!exited_ && clock::now() >= give_up_))) {
            ::kill(pid_, SIGKILL);
        }
        return tagged_job::over() && !(shell_->alive() && shell_->broken());
    }

private:
    [[nodiscard]] pid_t spared() const override { return shell_->alive() ? pid_ : 0; }

    void stop_processes(bool gently) override {
        if (phase_ == phase::running && !exited_) {
            shell_->interrupt();
        }
        if (!gently) {
            give_up_ = std::min(give_up_, clock::now() + patience);
        }
        tagged_job::stop_processes(gently);
    }

    void conclude() override {
        shell_->remove_files();
        report_.shell_lost = !shell_->alive();
    }

    std::shared_ptr<shell> shell_;
    std::uint64_t cpu_us_before_;
    int ended_by_ = 0;
    clock::time_point give_up_ = clock::time_point::max();
};

} // namespace

std::unique_ptr<job> make_shell_job(job::setting given, const process_tracker& all, std::uint64_t tag,
                                    std::shared_ptr<shell> in) {
    return std::make_unique<shell_job>(std::move(given), all, tag, std::move(in));
}

} // namespace cofferdam::guest
