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

pod_status parse_pod_status(std::string_view pod_json) {
    const auto pod = parse_json(pod_json);
    const auto& status = member(pod, "status");
    pod_status parsed;
    // The first error counts, since an eviction or a deletion also ends the containers.
    const auto report = [&](std::optional<failure> error) {
        if (!parsed.error) {
            parsed.error = std::move(error);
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
        report(failure{errc::start_failed, "the pod was deleted"});
    }
    for (const auto& container_status : items(member(status, "initContainerStatuses"))) {
        report(error_of_container(container_status, true));
    }
    for (const auto& container_status : items(member(status, "containerStatuses"))) {
        const auto& state = member(container_status, "state");
        parsed.running = !member(state, "running").is_null();
        parsed.image_id = text_of(member(container_status, "imageID"));
        parsed.completed = !parsed.error && cause_of_state(member(state, "terminated")) == kubernetes_cause::completed;
        report(error_of_container(container_status, false));
    }
    if (member(status, "phase") == "Failed") {
        report(failure{errc::start_failed, "the pod has failed: " + describe_state(status)});
    }
    return parsed;
}

} // namespace cofferdam
