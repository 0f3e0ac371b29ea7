// The engine that runs each container as a pod. It makes its requests to the API server itself, through one `kubectl
// proxy` that adds the credentials.

#include "engine/kubernetes/kubernetes_engine.hpp"

#include "engine/guest_files.hpp"
#include "engine/kubernetes/attached_pod.hpp"
#include "engine/kubernetes/manifest.hpp"
#include "engine/kubernetes/pod_calls.hpp"

namespace cofferdam {
namespace {

/// Throws if a pod cannot keep the promises of `spec`.
void require_possible_in_pod(const container_spec& spec, const kubernetes_options& cluster) {
    if (spec.network != "none") {
        throw failure{errc::invalid_request,
                      "a pod cannot join a Docker network; use the API bridge or the allow-list"};
    }
    if (!spec.scratch_executable) {
        throw failure{errc::limit_unenforceable, "Kubernetes cannot mount a folder noexec"};
    }
    if (spec.has_chosen_user() && guest_limits_pids(spec, cluster)) {
        throw failure{
            errc::limit_unenforceable,
            "in a pod the guest can limit pids only for a user id of its own choice. To run as a given user or as "
            "built, leave that limit to the kubelet's podPidsLimit, as with '--accept-gap pids'"};
    }
}

class kubernetes_engine final : public engine {
public:
    kubernetes_engine(const executor& strand, const options& config)
        : cluster_(std::make_shared<cluster_access>(strand, config)) {}

    [[nodiscard]] engine_capabilities capabilities() const override {
        return {.delivers_generated_files = true,
                .keeps_copies_on_disk = true,
                .always_allows_root = false,
                .max_container_age = max_pod_age(cluster_->config)};
    }

    awaitable<engine_info> probe() override;
    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) override;

    awaitable<start_failure> on_failed_start(const container_spec& /*spec*/, std::string message,
                                             clock::time_point /*attempted_at*/) override {
        const failure cause{errc::attach_failed, "the pod runs, but its guest did not answer: " + message};
        co_return start_failure{start_fault::other, cause};
    }

    awaitable<std::vector<std::string>> find_leftovers() override {
        auto pods = co_await list_pods(cluster_->api, after(cluster_->config.stop_timeout));
        co_return co_await leftovers_among(std::move(pods), owner_);
    }

    awaitable<container_exit> remove(std::string name) override {
        return remove_pod(cluster_->api, std::move(name), after(cluster_->config.stop_timeout));
    }

private:
    std::shared_ptr<cluster_access> cluster_;
    std::string owner_ = this_owner();
    bool has_policy_ = false; ///< Whether the deny-all NetworkPolicy has been applied.
};

awaitable<engine_info> kubernetes_engine::probe() {
    const auto timeout = cluster_->config.probe_timeout;
    engine_info info;
    try {
        info.version = co_await cluster_->api.fetch_version(after(timeout));
    } catch (const std::exception& thrown) {
        const bool refused = kubernetes_cause_of(thrown) == kubernetes_cause::no_cluster;
        const auto fault = refused ? probe_fault::absent : fault_of(thrown);
        throw probe_failure{fault, fault == probe_fault::slow
                                       ? describe_slow_probe(thrown, timeout)
                                       : std::string{"no usable Kubernetes cluster: "} + thrown.what() +
                                             " (Install kubectl, and point KUBECONFIG at a cluster.)"};
    }
    info.architecture = guest_architecture();
    // Each pod's guest checks the limits that it has to enforce itself.
    info.limits_memory = info.limits_swap = info.limits_cpu = info.limits_pids = info.filters_system_calls = true;
    co_return info;
}

awaitable<std::shared_ptr<container>> kubernetes_engine::start(container_spec spec, clock::time_point deadline) {
    const auto& config = cluster_->config;
    auto& api = cluster_->api;
    require_possible_in_pod(spec, config.kubernetes);
    if (guest_limits_pids(spec, config.kubernetes)) {
        // The id is far above those of login accounts and of user namespaces. Two pods with the same id only share
        // their limit.
        const auto id = static_cast<std::uint32_t>((1UL << 30U) + std::stoul(random_name(8).substr(1), nullptr, 16));
        spec.user = {id, id};
    }
    if (!has_policy_) {
        co_await apply_deny_all(api, deadline);
        has_policy_ = true;
    }
    const auto identity = new_identity(owner_);
    std::exception_ptr thrown;
    try {
        co_await create_pod(api, pod_manifest(spec, identity, config), deadline);
        const auto schedule_deadline = after(config.kubernetes.schedule_timeout);
        const auto status = co_await await_running_pod(api, identity.name, schedule_deadline, deadline);
        auto stream = co_await attachment::open(api, identity.name, deadline);
        co_return std::make_shared<attached_pod>(cluster_, identity.name, std::move(spec), status.image_id,
                                                 std::move(stream));
    } catch (const std::exception&) {
        thrown = std::current_exception();
    }
    // The pod's end is not waited for, since no command has run in it and the caller is waiting for the error.
    co_await discard_pod(api, identity.name, after(config.probe_timeout));
    std::rethrow_exception(thrown);
}

} // namespace

std::shared_ptr<engine> make_kubernetes_engine(const executor& strand, const options& config) {
    return std::make_shared<kubernetes_engine>(strand, config);
}

} // namespace cofferdam
