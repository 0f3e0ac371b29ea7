// A container as a pod, through `kubectl`: one process to create it, one to watch it start, and one attached to it.

#include "base/digest.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"
#include "engine/kubernetes/pod.hpp"
#include "engine/piped_container.hpp"

#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <csignal>
#include <sstream>

namespace cofferdam {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t largest_pod = 4UL << 20U;

class kubernetes final : public engine, public std::enable_shared_from_this<kubernetes> {
public:
    kubernetes(executor strand, options settings) : strand_(std::move(strand)), settings_(std::move(settings)) {}

    [[nodiscard]] bool isolates() const override { return true; }
    [[nodiscard]] bool mounts_local_paths() const override { return false; }

    awaitable<engine_info> probe() override;
    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) override;

    awaitable<void> repair(container_spec /*spec*/, std::string words, clock::time_point /*attempt*/) override {
        throw failure{errc::attach_failed, "the pod runs, but its guest did not answer: " + words};
    }

    awaitable<std::vector<std::string>> find_leftovers() override;

    awaitable<container_exit> remove(std::string name) override {
        try {
            const auto call = client({"delete", "pod", name, "--ignore-not-found", "--wait"});
            co_await ask_program(call, after(settings_.stop_timeout));
            co_return container_exit{true, {}};
        } catch (const std::exception& thrown) {
            co_return container_exit{false, thrown.what()};
        }
    }

    /// Why a pod has ended, if the cluster says so.
    [[nodiscard]] awaitable<std::optional<failure>> ask_why(std::string name) const {
        try {
            const auto call = client({"get", "pod", name, "--ignore-not-found", "--output=json"});
            const auto json = co_await ask_program(call, after(settings_.probe_timeout));
            co_return json.empty() ? failure{errc::start_failed, "the pod was deleted"} : read_pod(json).fault;
        } catch (const std::exception&) {
            co_return std::nullopt;
        }
    }

    [[nodiscard]] program client(const std::vector<std::string>& words) const {
        const auto& cluster = settings_.kubernetes;
        program call;
        call.argv = {cluster.kubectl};
        if (!cluster.context.empty()) {
            call.argv.push_back("--context=" + cluster.context);
        }
        if (!cluster.name_space.empty()) {
            call.argv.push_back("--namespace=" + cluster.name_space);
        }
        call.argv.insert(call.argv.end(), words.begin(), words.end());
        return call;
    }

    [[nodiscard]] const kubernetes_options& cluster() const { return settings_.kubernetes; }

private:
    awaitable<void> create(const container_spec& spec, const container_identity& identity, clock::time_point deadline);
    awaitable<void> await_running(std::string name, clock::time_point deadline);
    awaitable<std::string> watch(const std::string& name, clock::time_point deadline, pod_state& state);

    executor strand_;
    options settings_;
    std::string owner_ = this_owner();
    bool has_policy_ = false;
};

class pod final : public piped_container {
public:
    pod(const executor& strand, const std::string& name, std::shared_ptr<kubernetes> owner, container_spec spec)
        : piped_container(
              strand,
              owner->client({"attach", name, "--stdin", "--quiet", "--container=" + std::string{pod_container}}), name),
          engine_(std::move(owner)), spec_(std::move(spec)) {}

    void amend(protocol::setup& setup) const override {
        const auto& cluster = engine_->cluster();
        setup.stream_key = key_;
        setup.loopback_only = !cluster.accepted_gaps.contains("network-policy");
        // The pod's pause process is that user's too.
        setup.max_processes = limits_own_pids(spec_, cluster) ? *spec_.pids + 1 : 0;
        setup.must_outlive_oom = spec_.memory && !cluster.accepted_gaps.contains("oom-group");
    }

    void read(std::span<char> space, std::function<void(std::size_t)> done) override {
        piped_container::read(space, [this, space, done = std::move(done)](std::size_t size) {
            cipher_.apply(space.first(size));
            ended_unasked_ = ended_unasked_ || (size == 0 && !asked_to_end_);
            done(size);
        });
    }

    void close_input() override {
        asked_to_end_ = true;
        piped_container::close_input();
    }

    awaitable<void> kill() override {
        asked_to_end_ = true;
        // The stream may be broken without a sign, and so outlive the pod.
        if (const auto removal = co_await engine_->remove(name()); removal.gone) {
            process().signal(SIGKILL);
        }
    }

    awaitable<container_exit> remove() override {
        const auto exit = co_await process().finish(after(2s), false);
        std::optional<failure> why;
        if (ended_unasked_) {
            why = co_await engine_->ask_why(name());
        }
        auto end = co_await engine_->remove(name());
        // When the attach breaks, the guest's stdin ends, and it exits as if all were well.
        if (ended_unasked_ && !exit.succeeded && (!why || contains(why->what(), "Completed"))) {
            why.emplace(errc::attach_failed, "the attach to the pod broke: " +
                                                 (exit.errors.empty() ? "kubectl was ended" : one_line(exit.errors)));
        }
        if (end.gone) {
            end.message = why ? why->what() : one_line(exit.errors);
            end.cause = why && why->code() != errc::start_failed ? why->code() : end.cause;
        }
        co_return end;
    }

private:
    std::shared_ptr<kubernetes> engine_;
    container_spec spec_;
    std::string key_ = random_bytes(32);
    chacha20 cipher_{key_};
    bool asked_to_end_ = false;
    bool ended_unasked_ = false;
};

awaitable<engine_info> kubernetes::probe() {
    engine_info info;
    try {
        const auto call = client({"version", "--output=json"});
        const auto json = co_await ask_program(call, after(settings_.probe_timeout));
        info.version = text_of(member(member(parse_json(json), "serverVersion"), "gitVersion"));
        if (info.version.empty()) {
            throw std::runtime_error{"the answer is not that of a cluster: " + one_line(json.substr(0, 200))};
        }
    } catch (const std::exception& thrown) {
        throw failure{errc::engine_unavailable, std::string{"no usable Kubernetes cluster: "} + thrown.what() +
                                                    " (Install kubectl, and point KUBECONFIG at a cluster.)"};
    }
    info.architecture = guest_architecture();
    // Each guest checks what it has to keep by itself.
    info.limits_memory = info.limits_swap = info.limits_cpu = info.limits_pids = info.filters_system_calls = true;
    co_return info;
}

awaitable<void> kubernetes::create(const container_spec& spec, const container_identity& identity,
                                   clock::time_point deadline) {
    // Of two that apply it at once, one may find it missing and then fail to create it.
    for (int tries = 2; !has_policy_;) {
        try {
            const auto apply = client({"apply", "--validate=false", "--filename=-"});
            co_await ask_program(apply, deadline, deny_all_manifest());
            has_policy_ = true;
        } catch (const std::exception& thrown) {
            if (--tries == 0) {
                throw failure{errc::start_failed,
                              std::string{"cannot apply the deny-all NetworkPolicy: "} + thrown.what()};
            }
        }
    }
    // Far above the ids of people and of user namespaces. Two pods that draw the same one only share their limit.
    const auto own_user = static_cast<std::uint32_t>((1UL << 30U) + std::stoul(random_name(8).substr(1), nullptr, 16));
    try {
        const auto call = client({"create", "--validate=false", "--filename=-"});
        co_await ask_program(call, deadline, pod_manifest(spec, identity, settings_, own_user));
    } catch (const std::exception& thrown) {
        throw pod_refusal(thrown.what());
    }
}

/// Until the state is decided or the watch ends. Gives the watch's words.
awaitable<std::string> kubernetes::watch(const std::string& name, clock::time_point deadline, pod_state& state) {
    child watcher{strand_, client({"get", "pod", name, "--watch", R"(--output=jsonpath={@}{"\n"})"})};
    const auto stop = [&] { watcher.signal(SIGKILL); };
    const watchdog patience{strand_, deadline, stop};
    const auto placed_by = after(cluster().schedule_timeout);
    std::optional<watchdog> placement;
    std::string lines;
    for (error_code end; !end && !state.running && !state.fault;) {
        const auto size = co_await asio::async_read_until(watcher.output(), asio::dynamic_buffer(lines, largest_pod),
                                                          '\n', asio::redirect_error(asio::use_awaitable, end));
        if (!end) {
            state = read_pod(std::string_view{lines}.substr(0, size));
            lines.erase(0, size);
            placement.reset();
        }
        if (!end && !state.unscheduled.empty()) {
            placement.emplace(strand_, placed_by, stop);
        }
    }
    stop();
    const auto exit = co_await watcher.finish(after(2s), false);
    co_return one_line(exit.errors);
}

awaitable<void> kubernetes::await_running(std::string name, clock::time_point deadline) {
    pod_state state;
    const auto words = co_await watch(name, deadline, state);
    if (state.fault) {
        throw failure{*state.fault};
    }
    if (!state.unscheduled.empty()) {
        throw failure{errc::unschedulable, "no node took the pod in time: " + state.unscheduled};
    }
    if (!state.running) {
        throw failure{errc::start_failed, "the watch of the pod ended before it ran: " + words};
    }
}

awaitable<std::shared_ptr<container>> kubernetes::start(container_spec spec, clock::time_point deadline) {
    if (spec.network != "none") {
        throw failure{errc::invalid_request,
                      "a pod cannot join a Docker network; use the API bridge or the allow-list"};
    }
    if (!spec.scratch_executable) {
        throw failure{errc::limit_unenforceable, "Kubernetes cannot mount a folder noexec"};
    }
    const auto identity = new_identity(owner_);
    std::exception_ptr thrown;
    try {
        co_await create(spec, identity, deadline);
        co_await await_running(identity.name, deadline);
        co_return std::make_shared<pod>(strand_, identity.name, shared_from_this(), std::move(spec));
    } catch (const std::exception&) {
        thrown = std::current_exception();
    }
    // Not waited for: nothing has run in it, and the error is due now.
    auto undo = client({"delete", "pod", identity.name, "--ignore-not-found", "--wait=false", "--force"});
    try {
        co_await ask_program(std::move(undo), after(settings_.probe_timeout));
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a sweep will find it.
    }
    std::rethrow_exception(thrown);
}

awaitable<std::vector<std::string>> kubernetes::find_leftovers() {
    const auto call =
        client({"get", "pods", "--selector=" + std::string{owner_label},
                R"(--output=jsonpath={range .items[*]}{.metadata.name} {.status.phase} )"
                R"({.metadata.annotations.cofferdam\.owner} {.metadata.annotations.cofferdam\.created}{"\n"}{end})"});
    auto answer = co_await ask_program(call, after(settings_.stop_timeout));
    std::istringstream lines{std::move(answer)};
    std::vector<listed_container> all;
    for (std::string line, phase; std::getline(lines, line);) {
        auto& [identity, state] = all.emplace_back();
        std::istringstream{line} >> identity.name >> phase >> identity.owner >> identity.created;
        state = phase == "Running" ? "running" : "exited";
    }
    co_return co_await leftovers_among(std::move(all), owner_);
}

} // namespace

std::shared_ptr<engine> make_kubernetes_engine(const executor& strand, const options& settings) {
    return std::make_shared<kubernetes>(strand, settings);
}

} // namespace cofferdam
