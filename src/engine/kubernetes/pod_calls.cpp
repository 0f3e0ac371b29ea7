#include "engine/kubernetes/pod_calls.hpp"

#include "base/json.hpp"
#include "engine/kubernetes/manifest.hpp"
#include "engine/kubernetes/pod_watch.hpp"

#include <boost/json/serialize.hpp>

namespace cofferdam {
namespace {

/// Makes a request, and returns nothing if it is refused for the cause `expected`.
awaitable<std::optional<boost::json::value>> call_unless(api_client& api, http_call request, kubernetes_cause expected,
                                                         clock::time_point deadline) {
    std::optional<boost::json::value> answer;
    try {
        answer = co_await api.call(std::move(request), deadline);
    } catch (const kubernetes_api_error& refusal) {
        if (refusal.cause != expected) {
            throw;
        }
    }
    co_return answer;
}

} // namespace

awaitable<void> apply_deny_all(api_client& api, clock::time_point deadline) {
    const auto manifest = deny_all_manifest();
    const auto wanted = member(parse_json(manifest), "spec");
    const http_call get{"GET", api.policies_path(deny_all_name)};
    const http_call create{"POST", api.policies_path(), manifest};
    http_call restore{"PATCH", get.target,
                      R"([{"op": "replace", "path": "/spec", "value": )" + boost::json::serialize(wanted) + "}]"};
    restore.content_type = "application/json-patch+json";
    try {
        const auto stored = co_await call_unless(api, get, kubernetes_cause::not_found, deadline);
        if (!stored) {
            // Another runner may create it at the same moment.
            co_await call_unless(api, create, kubernetes_cause::already_exists, deadline);
        } else if (member(*stored, "spec") != wanted) {
            co_await api.call(restore, deadline);
        }
    } catch (const std::exception& thrown) {
        throw failure{errc::start_failed, std::string{"cannot apply the deny-all NetworkPolicy: "} + thrown.what()};
    }
}

awaitable<void> create_pod(api_client& api, std::string manifest, clock::time_point deadline) {
    const http_call create{"POST", api.pods_path(), std::move(manifest)};
    try {
        co_await api.call(create, deadline);
    } catch (const std::exception& thrown) {
        const bool over_quota = kubernetes_cause_of(thrown) == kubernetes_cause::quota_exceeded;
        throw failure{over_quota ? errc::quota_exceeded : errc::start_failed,
                      std::string{"the cluster refused the pod: "} + thrown.what()};
    }
}

awaitable<pod_status> await_running_pod(api_client& api, std::string name, clock::time_point schedule_deadline,
                                        clock::time_point deadline) {
    pod_watch watch{api, std::move(name)};
    pod_status status;
    std::string message;
    try {
        while (!status.running && !status.error) {
            const auto limit = status.unscheduled_reason.empty() ? deadline : std::min(deadline, schedule_deadline);
            const auto pod = co_await watch.next(limit);
            status = pod.is_null() ? status_of_deleted_pod() : status_of_pod(pod, status);
        }
    } catch (const std::exception& thrown) {
        message = thrown.what();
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

awaitable<pod_status> fetch_pod_status(api_client& api, std::string name, clock::time_point deadline) {
    pod_status status;
    try {
        const http_call get{"GET", api.pods_path(name)};
        const auto pod = co_await call_unless(api, get, kubernetes_cause::not_found, deadline);
        status = pod ? status_of_pod(*pod) : status_of_deleted_pod();
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the status only improves an error message.
    }
    co_return status;
}

awaitable<container_exit> remove_pod(api_client& api, std::string name, clock::time_point deadline) {
    try {
        const http_call request{"DELETE", api.pods_path(name)};
        auto pod = co_await call_unless(api, request, kubernetes_cause::not_found, deadline);
        for (pod_watch watch{api, name}; pod.has_value();) {
            pod = co_await watch.next(deadline);
            if (pod->is_null()) {
                pod.reset();
            }
        }
        co_return container_exit{true, ""};
    } catch (const std::exception& thrown) {
        co_return container_exit{false, std::string{"the deletion of the pod is not confirmed: "} + thrown.what()};
    }
}

awaitable<void> discard_pod(api_client& api, std::string name, clock::time_point deadline) {
    try {
        const http_call request{"DELETE", api.pods_path(name) + "?gracePeriodSeconds=0"};
        co_await api.call(request, deadline);
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a sweep will find it.
    }
}

awaitable<std::vector<listed_container>> list_pods(api_client& api, clock::time_point deadline) {
    const auto query = api.pods_path() + "?limit=100&labelSelector=" + url_escaped(owner_label) + "&continue=";
    std::vector<listed_container> containers;
    std::string next_page;
    do {
        const http_call request{"GET", query + url_escaped(next_page)};
        const auto page = co_await api.call(request, deadline);
        for (const auto& pod : items(member(page, "items"))) {
            const auto& metadata = member(pod, "metadata");
            const auto& annotations = member(metadata, "annotations");
            containers.push_back({{text_of(member(metadata, "name")), text_of(member(annotations, owner_label)),
                                   text_of(member(annotations, created_label))},
                                  member(member(pod, "status"), "phase") == "Running" ? "running" : "exited"});
        }
        next_page = text_of(member(member(page, "metadata"), "continue"));
    } while (!next_page.empty());
    co_return containers;
}

} // namespace cofferdam
