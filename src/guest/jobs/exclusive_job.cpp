#include "guest/jobs/job.hpp"

#include <algorithm>
#include <csignal>

#include <sys/wait.h>

namespace cofferdam::guest {
namespace {

class sole_job final : public job {
public:
    using job::job;

    void on_death(const dead_child& child) override {
        childless_ = child.pid < 0;
        account_for(child);
        job::on_death(child);
    }

    bool over() override {
        if (!exited_ || childless_ || killed_) {
            return exited_;
        }
        // A shell dies of SIGTERM at once, and the grace is for its children too.
        return !report_.stopped && lingered();
    }

private:
    void stop_processes(bool gently) override {
        if (gently) {
            signal(SIGTERM);
        } else {
            killed_ = true;
            domain_.kill_processes();
        }
    }

    std::uint64_t memory_in_use() override { return domain_.memory_in_use(); }

    /// The cgroup also counts children that nobody waited for.
    std::uint64_t cpu_us(std::uint64_t of_all) override { return std::max(report_.cpu_us, of_all); }

    void conclude() override {
        const auto collect = [&](int options) {
            const auto child = collect_child(options);
            on_death(child);
            return child.pid;
        };
        // Every orphan becomes the guest's child, so having no child proves that nothing is left.
        while (collect(WNOHANG) >= 0) {
            domain_.kill_processes();
            for (pid_t child = collect(0); child > 0;) {
                child = collect(WNOHANG);
            }
        }
    }

    bool childless_ = false;
    bool killed_ = false;
};

} // namespace

std::unique_ptr<job> make_sole_job(job::setting given) {
    return std::make_unique<sole_job>(std::move(given));
}

} // namespace cofferdam::guest
