#include "cli/doctor_checks.hpp"

#include "base/text.hpp"
#include "cli/container_probe.hpp"
#include "engine/limits.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace cofferdam::cli {
namespace {

/// A limit as it was requested, as the engine reports it, and as the trial run saw it.
struct limit_check {
    const char* subject;
    const char* unit;
    std::optional<std::uint64_t> requested;
    bool engine_supports;
    std::optional<std::uint64_t> observed;
    std::string remedy; ///< What to do if the engine does not support the limit.
};

/// Compares what the engine reports and what the trial run saw with what was requested.
class diagnosis {
public:
    diagnosis(const options& runner_options, const request::settings& settings, const engine_info& info,
              const result& trial)
        : options_(runner_options), settings_(settings), info_(info), trial_(trial),
          on_cluster_(runner_options.engine == engine_kind::kubernetes),
          observed_(trial.succeeded() && trial.sandboxed),
          seen_(observed_ ? parse_probe_output(trial.out.data) : observations{}) {}

    std::vector<finding> report(error_code trial_error) && {
        add(level::ok, "engine",
            (options_.engine == engine_kind::oci ? "the runtime " : "version ") + info_.version + " on " +
                info_.architecture);
        check_limits();
        check_seccomp();
        check_surroundings();
        add_engine_advice();
        check_trial(trial_error);
        if (on_cluster_) {
            check_gaps();
        }
        for (const auto& warning : trial_.warnings) {
            add(level::note, "warning", warning.text);
        }
        return std::move(findings_);
    }

private:
    using level = finding::level;

    void add(level severity, std::string subject, std::string text) {
        findings_.push_back({severity, std::move(subject), std::move(text)});
    }

    /// Adds a note for something that could not be observed. `claim` says who reports it.
    void add_unchecked(const char* subject, const std::string& claim) {
        add(level::note, subject,
            std::string{observed_ ? "not visible from inside the container; "
                                  : "not checked, since no script ran in a container; "} +
                claim);
    }

    /// A runtime such as gVisor or Kata has a kernel of its own, whose files need not show the limits around it.
    [[nodiscard]] bool runtime_may_hide_limits() const {
        return !options_.runtime.empty() && options_.runtime != "runc" && options_.runtime != "crun";
    }

    void check_limit(const limit_check& limit) {
        const auto amount = [&](std::uint64_t value) { return std::to_string(value) + ' ' + limit.unit; };
        if (!limit.requested) {
            add(level::note, limit.subject, "turned off");
        } else if (!limit.engine_supports) {
            add(level::fail, limit.subject, "not enforced, so runs are refused. " + limit.remedy);
        } else if (!limit.observed) {
            add_unchecked(limit.subject,
                          on_cluster_ ? "it is left to the kubelet" : "the engine reports that it can enforce it");
        } else if (*limit.observed <= *limit.requested) {
            add(level::ok, limit.subject, "enforced at " + amount(*limit.observed));
        } else {
            const auto mismatch = "the container has " +
                                  (*limit.observed == unlimited ? "no limit" : amount(*limit.observed)) +
                                  " instead of " + amount(*limit.requested);
            if (runtime_may_hide_limits()) {
                add(level::note, limit.subject,
                    mismatch + ", but the runtime " + quote(options_.runtime) + " may enforce it from outside");
            } else {
                add(level::fail, limit.subject, "not enforced: " + mismatch + ". " + std::string{dropped_limit_remedy});
            }
        }
    }

    void check_swap() {
        const bool unlimited_here = !info_.limits_swap || seen_.swap_limit == unlimited;
        if (!settings_.memory || !info_.limits_memory) {
            add(level::note, "swap limit", "turned off, with the memory limit");
        } else if (seen_.swap_limit != 0U && seen_.machine_swap == 0U && (on_cluster_ || unlimited_here)) {
            add(level::note, "swap limit", "none is visible, but the machine has no swap");
        } else if (unlimited_here) {
            // Only cgroup v1 has this boot parameter. On v2 it is a matter of how the kernel was built.
            add(level::note, "swap limit",
                std::string{"not enforced, so commands may use swap besides their memory limit. "} +
                    (info_.cgroup_version == 1 && !info_.limits_swap ? "Boot the kernel with 'swapaccount=1', or turn"
                                                                     : "Turn") +
                    " swap off to prevent that.");
        } else {
            check_limit({"swap limit", "bytes", 0, true, seen_.swap_limit, ""});
        }
    }

    void check_limits() {
        check_limit({"memory limit", "bytes", settings_.memory, info_.limits_memory, seen_.memory_limit,
                     memory_limit.remedy(info_)});
        check_swap();
        std::optional<std::uint64_t> requested_cpu;
        if (settings_.cpus) {
            // The kernel's smallest quota is a hundredth of the usual period.
            requested_cpu = static_cast<std::uint64_t>(std::ceil(std::clamp(*settings_.cpus * 1000, 10.0, 1e15)));
        }
        check_limit({"CPU limit", "millicores", requested_cpu, info_.limits_cpu, seen_.millicpu_limit,
                     cpu_limit.remedy(info_)});
        if (!on_cluster_) {
            check_limit({"pids limit", "processes", settings_.pids, info_.limits_pids, seen_.pids_limit,
                         pids_limit.remedy(info_)});
        }
    }

    [[nodiscard]] bool accepted(const char* gap) const { return options_.kubernetes.accepted_gaps.contains(gap); }

    void check_seccomp() {
        // The guest installs one filter in every container, and a second one to keep a pod to the loopback.
        const std::uint64_t guest_filters = on_cluster_ && !accepted("network-policy") ? 2 : 1;
        const std::string claim =
            on_cluster_ ? "the pod asks for the runtime's default profile" : "the engine reports a profile";
        if (!info_.filters_system_calls) {
            add(level::note, "seccomp",
                "the engine applies no profile, so commands reach more of the kernel. Remove 'seccomp-profile' from "
                "its daemon.json.");
        } else if (!seen_.seccomp_filters) {
            add_unchecked("seccomp", claim);
        } else if (*seen_.seccomp_filters > guest_filters) {
            add(level::ok, "seccomp",
                options_.engine == engine_kind::oci ? "commands run under an allow-list of system calls"
                                                    : "commands run under a filter besides the guest's own");
        } else {
            add(level::note, "seccomp", claim + ", but commands run under no filter besides the guest's own");
        }
    }

    void check_surroundings() {
        if (seen_.shared_memory_writable == false) {
            add(level::fail, "shared memory",
                "commands cannot write to /dev/shm, so Python's multiprocessing fails. Find what makes it read-only: "
                "the client, the engine or its runtime.");
        }
        if (seen_.descriptor_limit) {
            findings_.push_back(judge_descriptor_limit("open files of a command", *seen_.descriptor_limit,
                                                       "Raise the engine's default for the hard 'nofile' limit."));
        }
    }

    void add_engine_advice() {
        if (info_.selinux) {
            add(level::note, "SELinux",
                "workspaces are copied and not mounted. A folder for --mount needs a label, as from 'chcon -Rt "
                "container_file_t'.");
        }
        if (info_.snap) {
            add(level::note, "snap",
                "Docker from the snap is untested, and sees few of this machine's folders, so workspaces may be "
                "copied. If no container starts, install Docker from your distribution's packages.");
        }
        if (info_.rootless) {
            add(level::note, "rootless", "the engine shifts user ids, so workspaces are copied and not mounted.");
        }
        if (contains(info_.storage_driver, "fuse")) {
            add(level::note, "storage",
                "the driver " + info_.storage_driver +
                    " makes every program start slowly in a container; overlay2 does not.");
        }
    }

    void check_trial(error_code error) {
        if (error == errc::image_missing) {
            add(level::fail, "image", trial_.error);
            return;
        }
        if (!error && trial_.sandboxed) {
            add(level::ok, "image", settings_.image);
        }
        if (observed_) {
            add(level::ok, "sandbox", "a script ran in a container");
        } else if (trial_.succeeded()) {
            add(level::fail, "sandbox", "a script ran, but not in a container");
        } else {
            add(level::fail, "sandbox", "a script did not run: " + (error ? trial_.error : one_line(trial_.err.data)));
        }
    }

    /// A protection that Kubernetes may lack, with the text for each outcome.
    struct gap_check {
        const char* name;
        bool requested;
        std::optional<bool> closed;
        const char* if_accepted;
        const char* if_closed;
        const char* if_open;
        level severity_if_open = level::fail;
    };

    void check_gap(const gap_check& gap) {
        if (accepted(gap.name)) {
            add(level::note, gap.name, std::string{"accepted: "} + gap.if_accepted);
        } else if (!gap.requested) {
            add(level::note, gap.name, "turned off");
        } else if (gap.closed) {
            add(*gap.closed ? level::ok : gap.severity_if_open, gap.name, *gap.closed ? gap.if_closed : gap.if_open);
        } else if (observed_) {
            // Otherwise the trial has failed, and its error names the gap if that was the cause.
            add_unchecked(gap.name, "the guest reports no such gap");
        }
    }

    void check_gaps() {
        std::optional<bool> limits_processes;
        if (seen_.nproc_limit && settings_.pids) {
            // The guest allows one more, for the pod's pause process.
            limits_processes = *seen_.nproc_limit <= *settings_.pids + 1;
        }
        const auto outlives_oom = seen_.oom_kills_group ? std::optional{!*seen_.oom_kills_group} : std::nullopt;
        check_gap({"network-policy", true, seen_.udp_refused,
                   "only the cluster's NetworkPolicy keeps commands from the network",
                   "a socket that the guest does not keep to the loopback was refused",
                   "a command could make a socket that is not kept to the loopback"});
        check_gap({"pids", settings_.pids.has_value(), limits_processes,
                   "only the kubelet's podPidsLimit limits processes", "RLIMIT_NPROC limits processes",
                   "RLIMIT_NPROC is above the pids limit"});
        check_gap({"oom-group", settings_.memory.has_value(), outlives_oom,
                   "running out of memory may end the whole pod", "one process can run out of memory by itself",
                   "running out of memory ends the whole pod", level::note});
        if (observed_) {
            add_unchecked("node's log", "the guest encrypts what it sends, so the log should have no readable output");
        }
    }

    const options& options_;
    const request::settings& settings_;
    const engine_info& info_;
    const result& trial_;
    bool on_cluster_;
    bool observed_; ///< Whether the probe script ran in a container.
    observations seen_;
    std::vector<finding> findings_;
};

} // namespace

std::string finding::line() const {
    return std::array{"ok    ", "note  ", "FAIL  "}.at(static_cast<std::size_t>(severity)) + subject + ": " + text;
}

finding judge_descriptor_limit(std::string subject, std::uint64_t limit, const char* remedy) {
    const auto text = "up to " + std::to_string(limit);
    return limit >= 4096 ? finding{finding::level::ok, std::move(subject), text}
                         : finding{finding::level::note, std::move(subject), "only " + text + ". " + remedy};
}

bool drop_refused_limit(request& req, std::string_view error) {
    const auto& settings = req.values();
    if (settings.memory && error.starts_with(memory_limit.refusal())) {
        req.memory(std::nullopt);
    } else if (settings.cpus && error.starts_with(cpu_limit.refusal())) {
        req.cpus(std::nullopt);
    } else if (settings.pids && error.starts_with(pids_limit.refusal())) {
        req.pids(std::nullopt);
    } else {
        return false;
    }
    return true;
}

void report_refused_limit(std::vector<finding>& findings, const std::string& error) {
    for (auto& found : findings) {
        for (const auto& limit : {memory_limit, cpu_limit, pids_limit}) {
            if (found.severity != finding::level::fail && found.subject == std::string{limit.name} + " limit" &&
                error.starts_with(limit.refusal())) {
                found = {finding::level::fail, found.subject, error};
            }
        }
    }
}

std::vector<finding> diagnose(const options& runner_options, const request::settings& settings, const engine_info& info,
                              error_code trial_error, const result& trial) {
    return diagnosis{runner_options, settings, info, trial}.report(trial_error);
}

} // namespace cofferdam::cli
