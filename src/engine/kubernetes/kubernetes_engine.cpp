// The engine that runs each container as a pod. One `kubectl` process creates the pod, a second watches it start, and a
// third stays attached to it.

#include "engine/kubernetes/kubernetes_engine.hpp"

#include "base/digest.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"
#include "engine/kubernetes/errors.hpp"
#include "engine/kubernetes/manifest.hpp"
#include "engine/kubernetes/pod_status.hpp"
#include "engine/piped_container.hpp"

#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <csignal>
#include <sstream>

#include <unistd.h>

namespace cofferdam {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_pod_json_bytes = 4UL << 20U;

/// The pauses between the tries of one request. They grow, and are random, so that pods which have collided once do
/// not collide again.
class retry_delay {
public:
    std::chrono::milliseconds next() {
        longest_ = std::min(longest_ * 2, std::chrono::milliseconds{2s});
        return longest_ / 2 + longest_ * static_cast<unsigned char>(random_bytes(1).front()) / 512;
    }

private:
    std::chrono::milliseconds longest_ = 50ms;
};

/// Returns the host's variables, with kubectl's file of preferences turned off. That file can give any command other
/// defaults, with which `delete` asks first, cancels itself and succeeds.
std::vector<std::string> kubectl_environment() {
    std::vector<std::string> variables{"KUBERC=off"};
    for (char** variable = environ; *variable != nullptr; ++variable) {
        if (!std::string_view{*variable}.starts_with("KUBERC=")) {
            variables.emplace_back(*variable);
        }
    }
    return variables;
}

/// Makes each request to the cluster by running `kubectl`.
class kubernetes_engine final : public engine, public std::enable_shared_from_this<kubernetes_engine> {
public:
    kubernetes_engine(executor strand, options config) : strand_(std::move(strand)), config_(std::move(config)) {}

    [[nodiscard]] engine_capabilities capabilities() const override {
        return {.delivers_generated_files = true,
                .keeps_copies_on_disk = true,
                .always_allows_root = false,
                .max_container_age = max_pod_age(config_)};
    }

    awaitable<engine_info> probe() override;
    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) override;

    awaitable<start_failure> on_failed_start(const container_spec& /*spec*/, std::string message,
                                             clock::time_point /*attempted_at*/) override {
        const failure cause{errc::attach_failed, "the pod runs, but its guest did not answer: " + message};
        co_return start_failure{start_fault::other, cause};
    }

    awaitable<std::vector<std::string>> find_leftovers() override;

    awaitable<container_exit> remove(std::string name) override {
        try {
            const auto deadline = after(config_.stop_timeout);
            const auto call = client({"delete", "pod", name, "--ignore-not-found", "--wait", "--output=name"});
            const auto answer = co_await run_program(call, deadline);
            // It prints the name of a pod that it has deleted, and nothing for one that was gone already.
            const auto printed = one_line(answer);
            const bool gone = printed.empty() || printed == "pod/" + name;
            co_return container_exit{gone, gone ? "" : "kubectl did not confirm the deletion: " + printed};
        } catch (const std::exception& thrown) {
            co_return container_exit{false, thrown.what()};
        }
    }

    /// Returns the status of a pod, which is empty if the cluster does not answer. Never throws.
    [[nodiscard]] awaitable<pod_status> fetch_status(std::string name) const {
        pod_status status;
        try {
            const auto call = client({"get", "pod", name, "--ignore-not-found", "--output=json"});
            const auto answer = co_await run_program(call, after(config_.probe_timeout));
            status = parse_pod_status(answer);
            if (answer.empty()) {
                status.error.emplace(errc::start_failed, "the pod was deleted");
            }
        } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the status only improves an error message.
        }
        co_return status;
    }

    [[nodiscard]] program client(const std::vector<std::string>& arguments) const {
        const auto& cluster = config_.kubernetes;
        program call;
        call.argv = {cluster.kubectl};
        call.environment = kubectl_environment();
        if (!cluster.context.empty()) {
            call.argv.push_back("--context=" + cluster.context);
        }
        if (!cluster.name_space.empty()) {
            call.argv.push_back("--namespace=" + cluster.name_space);
        }
        call.argv.insert(call.argv.end(), arguments.begin(), arguments.end());
        return call;
    }

    [[nodiscard]] const kubernetes_options& cluster() const { return config_.kubernetes; }

private:
    awaitable<void> create(const container_spec& spec, const container_identity& identity, clock::time_point deadline);
    awaitable<pod_status> await_running(std::string name, clock::time_point deadline);
    awaitable<std::string> watch(const std::string& name, clock::time_point deadline,
                                 clock::time_point schedule_deadline, pod_status& status);

    executor strand_;
    options config_;
    std::string owner_ = this_owner();
    bool has_policy_ = false; ///< Whether the deny-all NetworkPolicy has been applied.
};

/// A pod whose stream is that of a `kubectl attach` process. The guest encrypts its output, because the node logs it.
class attached_pod final : public piped_container {
public:
    attached_pod(const executor& strand, const std::string& name, std::shared_ptr<kubernetes_engine> owner,
                 container_spec spec, std::string image_id)
        : piped_container(strand,
                          owner->client({"attach", name, "--stdin", "--quiet",
                                         "--container=" + std::string{sandbox_container_name}}),
                          name),
          engine_(std::move(owner)), spec_(std::move(spec)), image_id_(std::move(image_id)) {}

    void add_to_setup(protocol::setup& setup) const override {
        const auto& cluster = engine_->cluster();
        setup.stream_key = key_;
        setup.loopback_only = guest_limits_network(cluster);
        setup.command_user = spec_.user;
        // The pod's pause process runs as the commands' user, and so counts towards the limit. A guest that is root
        // does not.
        setup.max_processes = guest_limits_pids(spec_, cluster) ? *spec_.pids + (spec_.separate_guest_user ? 0 : 1) : 0;
    }

    std::vector<run_warning> take_warnings(const protocol::hello& hello) override {
        if (!hello.oom_ends_container || !spec_.memory || engine_->cluster().accepted_gaps.contains("oom-group")) {
            return {};
        }
        return {{warning_code::oom_ends_container,
                 "on this node, running out of memory ends the whole pod, with its sandbox and its copy of the "
                 "workspace; set the kubelet's singleProcessOOMKill, or accept that with '--accept-gap oom-group'"}};
    }

    awaitable<std::string> image_id(clock::time_point /*deadline*/) override { co_return image_id_; }

    void read(std::span<char> buffer, std::function<void(std::size_t)> done) override {
        piped_container::read(buffer, [this, buffer, done = std::move(done)](std::size_t size) {
            cipher_.apply(buffer.first(size));
            ended_unexpectedly_ = ended_unexpectedly_ || (size == 0 && !end_requested_);
            done(size);
        });
    }

    void close_input() override {
        end_requested_ = true;
        piped_container::close_input();
    }

    awaitable<void> kill() override {
        end_requested_ = true;
        const auto removal = co_await engine_->remove(name());
        // The connection may have broken unnoticed, and then the stream would outlive the pod.
        if (removal.gone) {
            process().signal(SIGKILL);
        }
    }

    awaitable<container_exit> remove() override {
        const auto exit = co_await process().finish(after(2s), false);
        pod_status status;
        if (ended_unexpectedly_) {
            status = co_await fetch_final_status(exit.succeeded);
        }
        auto& error = status.error;
        auto removal = co_await engine_->remove(name());
        // When the attach breaks, the guest's stdin ends, and it exits as if all were well.
        if (ended_unexpectedly_ && !exit.succeeded && (!error || status.completed)) {
            error.emplace(errc::attach_failed, "the attach to the pod broke: " +
                                                   (exit.errors.empty() ? "kubectl was ended" : one_line(exit.errors)));
        }
        if (removal.gone) {
            removal.out_of_memory = status.out_of_memory;
            removal.message = error ? error->what() : one_line(exit.errors);
            removal.cause = error && error->code() != errc::start_failed ? error->code() : removal.cause;
        }
        co_return removal;
    }

private:
    /// An attach that succeeds has seen the container end, which the kubelet takes a moment to report.
    awaitable<pod_status> fetch_final_status(bool attach_succeeded) {
        for (const auto deadline = after(5s);;) {
            auto status = co_await engine_->fetch_status(name());
            if (!attach_succeeded || !status.running || status.error || clock::now() >= deadline) {
                co_return status;
            }
            co_await sleep_for(250ms);
        }
    }

    std::shared_ptr<kubernetes_engine> engine_;
    container_spec spec_;
    std::string image_id_;
    std::string key_ = random_bytes(32);
    chacha20 cipher_{key_};
    bool end_requested_ = false;
    bool ended_unexpectedly_ = false;
};

awaitable<engine_info> kubernetes_engine::probe() {
    engine_info info;
    try {
        const auto call = client({"version", "--output=json"});
        const auto answer = co_await run_program(call, after(config_.probe_timeout));
        info.version = text_of(member(member(parse_json(answer), "serverVersion"), "gitVersion"));
        if (info.version.empty()) {
            throw std::runtime_error{"the answer is not that of a cluster: " + one_line(answer.substr(0, 200))};
        }
    } catch (const std::exception& thrown) {
        const bool refused = classify_kubectl_error(thrown.what()) == kubernetes_cause::no_cluster;
        const auto fault = refused ? probe_fault::absent : fault_of(thrown);
        throw probe_failure{fault, fault == probe_fault::slow
                                       ? describe_slow_probe(thrown, config_.probe_timeout)
                                       : std::string{"no usable Kubernetes cluster: "} + thrown.what() +
                                             " (Install kubectl, and point KUBECONFIG at a cluster.)"};
    }
    info.architecture = guest_architecture();
    // Each pod's guest checks the limits that it has to enforce itself.
    info.limits_memory = info.limits_swap = info.limits_cpu = info.limits_pids = info.filters_system_calls = true;
    co_return info;
}

awaitable<void> kubernetes_engine::create(const container_spec& spec, const container_identity& identity,
                                          clock::time_point deadline) {
    // If two clients apply the policy at once, one may find it missing and then fail to create it. So it is tried
    // twice.
    for (int attempts_left = 2; !has_policy_;) {
        try {
            const auto apply = client({"apply", "--validate=false", "--filename=-"});
            co_await run_program(apply, deadline, deny_all_manifest());
            has_policy_ = true;
        } catch (const std::exception& thrown) {
            if (--attempts_left == 0) {
                throw failure{errc::start_failed,
                              std::string{"cannot apply the deny-all NetworkPolicy: "} + thrown.what()};
            }
        }
    }
    const auto call = client({"create", "--validate=false", "--filename=-"});
    for (retry_delay delay;;) {
        std::string message;
        try {
            co_await run_program(call, deadline, pod_manifest(spec, identity, config_));
            co_return;
        } catch (const std::exception& thrown) {
            message = thrown.what();
        }
        const auto cause = classify_kubectl_error(message);
        const auto pause = delay.next();
        if (cause != kubernetes_cause::try_again || after(pause) >= deadline) {
            throw failure{cause == kubernetes_cause::quota_exceeded ? errc::quota_exceeded : errc::start_failed,
                          "the cluster refused the pod: " + message};
        }
        co_await sleep_for(pause);
    }
}

/// Updates `status` until the pod runs or has failed, or the watch ends. Returns the error text of `kubectl`.
awaitable<std::string> kubernetes_engine::watch(const std::string& name, clock::time_point deadline,
                                                clock::time_point schedule_deadline, pod_status& status) {
    child_process watcher{strand_, client({"get", "pod", name, "--watch", R"(--output=jsonpath={@}{"\n"})"})};
    const auto stop = [&] { watcher.signal(SIGKILL); };
    const watchdog start_timeout{strand_, deadline, stop};
    std::optional<watchdog> schedule_timeout;
    std::string lines;
    for (error_code read_error; !read_error && !status.running && !status.error;) {
        const auto size =
            co_await asio::async_read_until(watcher.output(), asio::dynamic_buffer(lines, max_pod_json_bytes), '\n',
                                            asio::redirect_error(asio::use_awaitable, read_error));
        if (!read_error) {
            status = parse_pod_status(std::string_view{lines}.substr(0, size), status);
            lines.erase(0, size);
            schedule_timeout.reset();
        }
        if (!read_error && !status.unscheduled_reason.empty()) {
            schedule_timeout.emplace(strand_, schedule_deadline, stop);
        }
    }
    stop();
    const auto exit = co_await watcher.finish(after(2s), false);
    co_return one_line(exit.errors);
}

awaitable<pod_status> kubernetes_engine::await_running(std::string name, clock::time_point deadline) {
    const auto schedule_deadline = after(cluster().schedule_timeout);
    pod_status status;
    std::string message;
    // The API server may end a watch at any time.
    for (retry_delay delay;;) {
        message = co_await watch(name, deadline, schedule_deadline, status);
        const auto limit = status.unscheduled_reason.empty() ? deadline : std::min(deadline, schedule_deadline);
        if (status.running || status.error || classify_kubectl_error(message) == kubernetes_cause::request_denied) {
            break;
        }
        co_await sleep_for(std::min<clock::duration>(delay.next(), limit - clock::now()));
        if (clock::now() >= limit) {
            break;
        }
    }
    if (status.error) {
        throw failure{*status.error};
    }
    if (!status.unscheduled_reason.empty()) {
        throw failure{errc::unschedulable, "no node took the pod in time: " + status.unscheduled_reason};
    }
    if (!status.delayed_pull.empty()) {
        throw failure{errc::start_timeout, "the node did not pull an image in time: " + status.delayed_pull};
    }
    if (!status.running) {
        throw failure{errc::start_failed, "the watch of the pod ended before it ran: " + message};
    }
    co_return status;
}

awaitable<std::shared_ptr<container>> kubernetes_engine::start(container_spec spec, clock::time_point deadline) {
    if (spec.network != "none") {
        throw failure{errc::invalid_request,
                      "a pod cannot join a Docker network; use the API bridge or the allow-list"};
    }
    if (!spec.scratch_executable) {
        throw failure{errc::limit_unenforceable, "Kubernetes cannot mount a folder noexec"};
    }
    if (spec.has_chosen_user() && guest_limits_pids(spec, cluster())) {
        throw failure{
            errc::limit_unenforceable,
            "in a pod the guest can limit pids only for a user id of its own choice. To run as a given user or as "
            "built, leave that limit to the kubelet's podPidsLimit, as with '--accept-gap pids'"};
    }
    if (guest_limits_pids(spec, cluster())) {
        // The id is far above those of login accounts and of user namespaces. Two pods with the same id only share
        // their limit.
        const auto id = static_cast<std::uint32_t>((1UL << 30U) + std::stoul(random_name(8).substr(1), nullptr, 16));
        spec.user = {id, id};
    }
    const auto identity = new_identity(owner_);
    std::exception_ptr thrown;
    try {
        co_await create(spec, identity, deadline);
        const auto status = co_await await_running(identity.name, deadline);
        co_return std::make_shared<attached_pod>(strand_, identity.name, shared_from_this(), std::move(spec),
                                                 status.image_id);
    } catch (const std::exception&) {
        thrown = std::current_exception();
    }
    // The deletion is not waited for, since no command has run in the pod and the caller is waiting for the error.
    auto deletion = client({"delete", "pod", identity.name, "--ignore-not-found", "--wait=false", "--force"});
    try {
        co_await run_program(std::move(deletion), after(config_.probe_timeout));
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a sweep will find it.
    }
    std::rethrow_exception(thrown);
}

awaitable<std::vector<std::string>> kubernetes_engine::find_leftovers() {
    const auto call =
        client({"get", "pods", "--selector=" + std::string{owner_label},
                R"(--output=jsonpath={range .items[*]}{.metadata.name} {.status.phase} )"
                R"({.metadata.annotations.cofferdam\.owner} {.metadata.annotations.cofferdam\.created}{"\n"}{end})"});
    auto answer = co_await run_program(call, after(config_.stop_timeout));
    std::istringstream lines{std::move(answer)};
    std::vector<listed_container> containers;
    for (std::string line, phase; std::getline(lines, line);) {
        auto& [identity, docker_state] = containers.emplace_back();
        std::istringstream{line} >> identity.name >> phase >> identity.owner >> identity.created;
        docker_state = phase == "Running" ? "running" : "exited";
    }
    co_return co_await leftovers_among(std::move(containers), owner_);
}

} // namespace

std::shared_ptr<engine> make_kubernetes_engine(const executor& strand, const options& config) {
    return std::make_shared<kubernetes_engine>(strand, config);
}

} // namespace cofferdam
