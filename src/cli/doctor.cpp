// cofferdam doctor, cofferdam gc

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/commands.hpp"

#include <boost/asio/as_tuple.hpp>

#include <iostream>

namespace cofferdam::cli {
namespace {

constexpr auto with_error = asio::as_tuple(asio::use_awaitable);

class checklist {
public:
    void check(bool holds, std::string_view subject, std::string_view good, std::string_view bad) {
        std::cout << (holds ? "ok    " : "FAIL  ") << subject << ": " << (holds ? good : bad) << '\n';
        failed_ = failed_ || !holds;
    }

    void limit(bool wanted, bool enforced, std::string_view subject, const std::string& remedy) {
        if (wanted) {
            check(enforced, subject, "enforced", "not enforced, so runs are refused. " + remedy);
        } else {
            note(subject, "turned off");
        }
    }

    static void note(std::string_view subject, std::string_view text) {
        std::cout << "note  " << subject << ": " << text << '\n';
    }

    [[nodiscard]] int exit_code() const { return failed_ ? 1 : 0; }

private:
    bool failed_ = false;
};

void check_engine(checklist& list, const engine_info& info, const request::settings& asked) {
    const auto controller = [](const std::string& name, const std::string& flag) {
        return "Enable the kernel's " + name +
               " cgroup controller (for a rootless engine, delegate it with systemd), " + "or pass '" + flag +
               " none'.";
    };
    list.limit(asked.memory.has_value(), info.limits_memory, "memory limit", controller("memory", "--memory"));
    list.limit(asked.memory.has_value(), info.limits_swap, "swap limit",
               "Boot the kernel with 'swapaccount=1', or pass '--memory none'.");
    list.limit(asked.cpus.has_value(), info.limits_cpu, "CPU limit", controller("cpu", "--cpus"));
    list.limit(asked.pids.has_value(), info.limits_pids, "pids limit", controller("pids", "--pids"));
    if (info.filters_system_calls) {
        list.check(true, "seccomp", "the engine's profile applies", "");
    } else {
        checklist::note("seccomp", "the engine applies no profile, so commands reach more of the kernel. Remove "
                                   "'seccomp-profile' from its daemon.json.");
    }
    if (info.rootless) {
        checklist::note("rootless", "the engine shifts user ids, so workspaces are copied and not mounted.");
    }
    if (contains(info.storage_driver, "fuse")) {
        checklist::note("storage", "the driver " + info.storage_driver +
                                       " makes every program start slowly in a container; overlay2 does not.");
    }
}

/// A trial run that fails for a gap names it.
void check_gaps(checklist& list, const kubernetes_options& cluster, bool trial_ran) {
    for (const auto& [name, kept, open] :
         {std::tuple{"network-policy", "the guest keeps commands to the loopback",
                     "only the cluster's NetworkPolicy keeps commands from the network"},
          {"pids", "the guest limits processes", "only the kubelet's podPidsLimit limits processes"},
          {"oom-group", "one process can run out of memory by itself",
           "running out of memory may end the whole pod"}}) {
        if (cluster.accepted_gaps.contains(name)) {
            checklist::note(name, std::string{"accepted: "} + open);
        } else if (trial_ran) {
            list.check(true, name, kept, "");
        }
    }
    if (trial_ran) {
        list.check(true, "node's log", "it gets the pod's output only encrypted", "");
    }
}

awaitable<int> examine(application& app, const invocation& given) {
    checklist list;
    const auto [unavailable, info] = co_await app.runner().async_probe(probe_mode::cached, with_error);
    list.check(!unavailable, "engine", "version " + info.version + " on " + info.architecture, info.error);
    if (unavailable) {
        co_return list.exit_code();
    }
    const bool on_cluster = given.runner.engine == engine_kind::kubernetes;
    if (!on_cluster) {
        check_engine(list, info, given.asked);
    }

    auto trial = given.asked;
    trial.script = "exit 0";
    const auto [error, outcome] = co_await app.runner().async_run(request{trial}, with_error);
    if (!error || error == errc::image_missing) {
        list.check(!error, "image", given.asked.image, outcome.error);
    }
    if (error != errc::image_missing) {
        const auto cause = error ? outcome.error : one_line(outcome.err.data);
        list.check(outcome.succeeded() && outcome.sandboxed, "sandbox", "a script ran in a container",
                   outcome.succeeded() ? "a script ran, but not in a container" : "a script did not run: " + cause);
    }
    if (on_cluster) {
        check_gaps(list, given.runner.kubernetes, outcome.sandboxed);
    }
    if (!outcome.warning.empty()) {
        checklist::note("warning", outcome.warning);
    }
    co_return list.exit_code();
}

awaitable<int> sweep(application& app) {
    const auto [error, report] = co_await app.runner().async_sweep(with_error);
    if (!error || report.containers > 0) {
        std::cout << "removed " << report.containers << (report.containers == 1 ? " container\n" : " containers\n");
    }
    if (error) {
        say(report.error);
    }
    co_return error ? exit_error : 0;
}

} // namespace

int doctor(const invocation& given) {
    application app{given};
    app.run(examine(app, given));
}

int collect_garbage(const invocation& given) {
    application app{given};
    app.run(sweep(app));
}

} // namespace cofferdam::cli
