#include "oci_helper/container_process.hpp"

#include "oci_helper/subprocess.hpp"
#include "posix/files.hpp"

#include <csignal>

#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace cofferdam::oci_helper {
namespace {

using layer_store::launch;
using layer_store::work_folder;
using words = std::vector<std::string>;

/// Returns the command line for one of the runtime's commands on the container in `folder`.
words runtime_command(const launch& plan, const work_folder& folder, const words& command) {
    auto argv = plan.runtime;
    argv.push_back("--root=" + folder / "state");
    argv.insert(argv.end(), command.begin(), command.end());
    argv.push_back(folder.name());
    return argv;
}

words run_command(const launch& plan, const work_folder& folder, words options) {
    options.insert(options.begin(), {"run", "--bundle=" + folder.path()});
    options.insert(options.end(), plan.run_options.begin(), plan.run_options.end());
    return runtime_command(plan, folder, options);
}

/// Returns the path of one of the container's files in cgroup v1, such as "memory.limit_in_bytes".
std::string cgroup_file(const work_folder& folder, const std::string& file) {
    return "/sys/fs/cgroup/" + file.substr(0, file.find('.')) + '/' + folder.name() + '/' + file;
}

/// Returns false, with errno set, on failure.
bool try_setting(const std::string& path, std::string_view value) {
    const descriptor file{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
    return file && write_all(file.get(), value);
}

void write_setting(const std::string& path, std::string_view value) {
    if (!try_setting(path, value)) {
        throw_errno("write", path);
    }
}

/// A process that is frozen by cgroup v1 does not die.
void thaw(const work_folder& folder) {
    try_setting(cgroup_file(folder, "freezer.state"), "THAWED");
}

/// The runtime stays in the foreground, and looks after the container's cgroup.
class runtime_process final : public container_process {
public:
    runtime_process(const work_folder& folder, const launch& plan)
        : folder_(folder), plan_(plan), pid_(start_program(run_command(plan, folder, {}))) {}

    [[nodiscard]] pid_t pid() const override { return pid_; }
    void kill() override {
        auto command = runtime_command(plan_, folder_, {"kill"});
        command.emplace_back("KILL");
        failure_of(std::move(command));
        thaw(folder_);
    }
    void set_paused(bool paused) override { ask({paused ? "pause" : "resume"}); }
    void set_memory_limit(const std::string& bytes) override {
        ask({"update", "--memory=" + bytes, "--memory-swap=" + bytes});
    }

private:
    void ask(const words& command) const {
        if (const auto failure = failure_of(runtime_command(plan_, folder_, command)); !failure.empty()) {
            throw std::runtime_error{failure};
        }
    }

    const work_folder& folder_;
    const launch& plan_;
    pid_t pid_;
};

/// The runtime starts inside cgroups of version 1 that the helper has made, and exits once the guest runs.
///
/// To move another process, as a runtime does, the kernel waits for an RCU grace period. That takes longer than all the
/// rest of a start. A thread that moves itself does not wait.
class detached_process final : public container_process {
public:
    detached_process(const work_folder& folder, const launch& plan) : folder_(folder) {
        for (const auto& cgroup : plan.cgroups) {
            layer_store::make_folder(cgroup);
        }
        // The runtime's own processes must not count towards the pids limit.
        apply_settings(plan, false);
        ::prctl(PR_SET_CHILD_SUBREAPER, 1);
        const auto join_cgroups = [&] {
            for (const auto& cgroup : plan.cgroups) {
                write_setting(cgroup + "/tasks", "0");
            }
        };
        const auto command = run_command(plan, folder, {"--detach", "--pid-file=" + folder / "pid"});
        const auto pid = succeeds(start_program(command, join_cgroups)) ? layer_store::read_if_present(folder / "pid")
                                                                        : std::nullopt;
        if (!pid) {
            throw std::runtime_error{"the runtime has failed"};
        }
        pid_ = std::stoi(*pid);
        reap_runtime();
        apply_settings(plan, true);
    }

    [[nodiscard]] pid_t pid() const override { return pid_; }
    void kill() override {
        ::kill(pid_, SIGKILL);
        thaw(folder_);
    }

    void set_paused(bool paused) override {
        const auto path = cgroup_file(folder_, "freezer.state");
        const std::string wanted = paused ? "FROZEN\n" : "THAWED\n";
        // Each write also catches the processes that were starting during the last one.
        for (int tries = 0; write_setting(path, wanted), layer_store::read_if_present(path) != wanted; ++tries) {
            if (tries == 5000) {
                write_setting(path, "THAWED");
                throw std::runtime_error{"the container's processes could not be paused"};
            }
            ::usleep(tries < 10 ? 50 : 2000);
        }
    }

    void set_memory_limit(const std::string& bytes) override {
        // The limit for memory may never be above that for memory and swap.
        const auto with_swap = cgroup_file(folder_, "memory.memsw.limit_in_bytes");
        const bool has_risen = try_setting(with_swap, bytes);
        write_setting(cgroup_file(folder_, "memory.limit_in_bytes"), bytes);
        if (!has_risen) {
            write_setting(with_swap, bytes);
        }
    }

private:
    void apply_settings(const launch& plan, bool of_pids) const {
        for (const auto& setting : plan.cgroup_settings) {
            if (const auto space = setting.find(' '); setting.starts_with("pids.") == of_pids) {
                write_setting(cgroup_file(folder_, setting.substr(0, space)), setting.substr(space + 1));
            }
        }
    }

    /// Waits for the fork by which the runtime has detached itself. The guest is that one's child, and then ours.
    void reap_runtime() const {
        for (;;) {
            siginfo_t ended{};
            const bool has_guest = ::waitid(P_PID, static_cast<id_t>(pid_), &ended, WEXITED | WNOWAIT | WNOHANG) == 0;
            ::waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT | (has_guest ? WNOHANG : 0));
            if (ended.si_pid == 0 || ended.si_pid == pid_) {
                return;
            }
            succeeds(ended.si_pid);
        }
    }

    const work_folder& folder_;
    pid_t pid_ = 0;
};

} // namespace

std::unique_ptr<container_process> start_container(const work_folder& folder, const launch& plan) {
    // Unless its file is read-only, crun starts a second time from a mount that is, so that no container can write it.
    const auto* program = plan.runtime.front().c_str();
    if (::mount(program, program, nullptr, MS_BIND, nullptr) == 0) {
        ::mount(nullptr, program, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, nullptr);
    }
    if (!plan.makes_cgroups) {
        return std::make_unique<runtime_process>(folder, plan);
    }
    return std::make_unique<detached_process>(folder, plan);
}

void remove_container(const work_folder& folder, const launch& plan, bool may_run) {
    if (may_run && !layer_store::names_in(folder / ("state/" + folder.name())).empty()) {
        thaw(folder);
        failure_of(runtime_command(plan, folder, {"delete", "--force"}));
    }
    int waits = 0;
    for (const auto& cgroup : plan.cgroups) {
        while (::rmdir(cgroup.c_str()) != 0 && errno != ENOENT) {
            if (errno != EBUSY || ++waits > 2000) {
                throw_errno("remove the cgroup", cgroup);
            }
            ::usleep(1000);
        }
    }
}

} // namespace cofferdam::oci_helper
