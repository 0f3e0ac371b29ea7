#include "engine/kubernetes/pod_status.hpp"

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/kubernetes/errors.hpp"

namespace cofferdam {
namespace {

// Pods, conditions and container states all have a "reason" and a "message".

kubernetes_cause cause_of_state(const boost::json::value& state) {
    return classify_status_reason(text_of(member(state, "reason")));
}

std::string describe_state(const boost::json::value& state) {
    const auto message = text_of(member(state, "message"));
    return one_line(text_of(member(state, "reason")) + (message.empty() ? "" : ": " + message));
}

/// Returns the `pod_status::delayed_pull` for a container.
std::string find_delayed_pull(const boost::json::value& container_status, const pod_status& previous) {
    const auto& waiting = member(member(container_status, "state"), "waiting");
    if (cause_of_state(waiting) != kubernetes_cause::image_unavailable) {
        return {};
    }
    if (is_passing_pull_error(text_of(member(waiting, "message")))) {
        return describe_state(waiting);
    }
    return member(waiting, "reason") == "ImagePullBackOff" ? previous.delayed_pull : "";
}

std::optional<failure> error_of_container(const boost::json::value& container_status, bool is_init) {
    const auto& waiting = member(member(container_status, "state"), "waiting");
    const auto& terminated = member(member(container_status, "state"), "terminated");
    if (cause_of_state(waiting) == kubernetes_cause::image_unavailable) {
        return failure{errc::image_missing,
                       "the node cannot get the image " + quote(text_of(member(container_status, "image"))) +
                           (is_init ? ", which 'cofferdam image guest' builds: " : ": ") + describe_state(waiting)};
    }
    if (cause_of_state(waiting) == kubernetes_cause::container_error) {
        return failure{errc::start_failed, "the pod did not start: " + describe_state(waiting)};
    }
    if (!terminated.is_null() && (!is_init || member(terminated, "exitCode") != 0)) {
        return failure{errc::start_failed, "the pod's container has ended: " + describe_state(terminated)};
    }
    return std::nullopt;
}

} // namespace

pod_status parse_pod_status(std::string_view pod_json, const pod_status& previous) {
    return status_of_pod(parse_json(pod_json), previous);
}

pod_status status_of_deleted_pod() {
    pod_status status;
    status.error.emplace(errc::start_failed, "the pod was deleted");
    return status;
}

pod_status status_of_pod(const boost::json::value& pod, const pod_status& previous) {
    const auto& status = member(pod, "status");
    pod_status parsed;
    // The first error counts, since an eviction or a deletion also ends the containers.
    const auto report = [&](std::optional<failure> error) {
        if (!parsed.error) {
            parsed.error = std::move(error);
        }
    };
    const auto examine = [&](const boost::json::value& container_status, bool is_init) {
        if (auto cause = find_delayed_pull(container_status, previous); !cause.empty()) {
            parsed.delayed_pull = std::move(cause);
        } else {
            report(error_of_container(container_status, is_init));
        }
    };
    if (cause_of_state(status) == kubernetes_cause::evicted) {
        report(failure{errc::evicted, "the pod was evicted: " + describe_state(status)});
    }
    for (const auto& entry : items(member(status, "conditions"))) {
        if (member(entry, "type") == "DisruptionTarget" && member(entry, "status") == "True") {
            report(failure{errc::evicted, "the pod was evicted: " + describe_state(entry)});
        } else if (member(entry, "type") == "PodScheduled" && member(entry, "status") == "False") {
            parsed.unscheduled_reason = describe_state(entry);
        }
    }
    if (!member(member(pod, "metadata"), "deletionTimestamp").is_null()) {
        report(status_of_deleted_pod().error);
    }
    for (const auto& container_status : items(member(status, "initContainerStatuses"))) {
        examine(container_status, true);
    }
    for (const auto& container_status : items(member(status, "containerStatuses"))) {
        const auto& state = member(container_status, "state");
        parsed.running = !member(state, "running").is_null();
        parsed.image_id = text_of(member(container_status, "imageID"));
        parsed.completed = !parsed.error && cause_of_state(member(state, "terminated")) == kubernetes_cause::completed;
        // The reason is also given if the kernel has only killed some command, at any time.
        parsed.out_of_memory = !parsed.error && member(member(state, "terminated"), "exitCode") == 137 &&
                               cause_of_state(member(state, "terminated")) == kubernetes_cause::out_of_memory;
        examine(container_status, false);
    }
    if (member(status, "phase") == "Failed") {
        report(failure{errc::start_failed, "the pod has failed: " + describe_state(status)});
    }
    return parsed;
}

} // namespace cofferdam
