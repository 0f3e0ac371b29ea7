#include "engine/kubernetes/errors.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <array>

namespace cofferdam {
namespace {

using kubernetes_phrase = std::pair<std::string_view, kubernetes_cause>;

constexpr auto status_reason_phrases = std::to_array<kubernetes_phrase>({
    {"Image", kubernetes_cause::image_unavailable}, // Such as ErrImagePull, InvalidImageName and ImageInspectError.
    {"RegistryUnavailable", kubernetes_cause::image_unavailable},
    {"Error", kubernetes_cause::container_error}, // Such as CreateContainerConfigError and RunContainerError.
    {"Evicted", kubernetes_cause::evicted},
    {"Completed", kubernetes_cause::completed},
    {"OOMKilled", kubernetes_cause::out_of_memory},
});

/// Each has a space, so none can be a part of the image's name, which the message repeats.
constexpr auto passing_pull_phrases = std::to_array<std::string_view>({
    "pull QPS exceeded",
    "toomanyrequests: ",
    "Too Many Requests",
    "Service Unavailable",
    "Bad Gateway",
    "Gateway Time",
    "i/o timeout",
    "handshake timeout",
    "Timeout exceeded",
    "deadline exceeded",
    "context canceled",
    "connection reset",
    "unexpected EOF",
});

kubernetes_cause cause_of_refusal(unsigned http_status, std::string_view reason, std::string_view message) {
    // Only the API server's own word counts as an object's absence. A gateway in front of it can answer 404 too.
    if (reason == "NotFound") {
        return kubernetes_cause::not_found;
    }
    if (reason == "AlreadyExists") {
        return kubernetes_cause::already_exists;
    }
    // Creations race to update a ResourceQuota, which is a conflict.
    if (reason == "Conflict" || reason == "ServerTimeout" || http_status == 429) {
        return kubernetes_cause::try_again;
    }
    // A quota has no reason of its own.
    if (reason == "Forbidden" && contains(message, " quota: ")) {
        return kubernetes_cause::quota_exceeded;
    }
    if (http_status == 401) {
        return kubernetes_cause::unauthenticated;
    }
    if (http_status < 500) {
        return kubernetes_cause::request_denied;
    }
    // The proxy reports its own failures in plain text.
    return reason.empty() && contains(message, "connect: connection refused") ? kubernetes_cause::no_cluster
                                                                              : kubernetes_cause::other;
}

} // namespace

kubernetes_api_error kubernetes_api_error::from_answer(unsigned http_status, std::string_view body) {
    const auto status = parse_json(body);
    const bool is_status = member(status, "kind") == "Status";
    const auto reason = is_status ? text_of(member(status, "reason")) : "";
    const auto message = is_status ? text_of(member(status, "message")) : std::string{body};
    // A Status without a reason is still the API server's, whatever its message quotes.
    const auto cause = cause_of_refusal(http_status, is_status && reason.empty() ? "Unknown" : reason, message);
    kubernetes_api_error error{cause, one_line(message) + " (HTTP " + std::to_string(http_status) + ')'};
    if (const auto* seconds = member(member(status, "details"), "retryAfterSeconds").if_int64()) {
        error.retry_after = std::chrono::seconds{std::clamp<std::int64_t>(*seconds, 0, 3600)};
    }
    return error;
}

kubernetes_cause kubernetes_cause_of(const std::exception& thrown) {
    const auto* refusal = dynamic_cast<const kubernetes_api_error*>(&thrown);
    return refusal != nullptr ? refusal->cause : kubernetes_cause::other;
}

kubernetes_cause classify_status_reason(std::string_view reason) {
    for (const auto& [phrase, cause] : status_reason_phrases) {
        if (contains(reason, phrase)) {
            return cause;
        }
    }
    return kubernetes_cause::other;
}

bool is_passing_pull_error(std::string_view message) {
    return std::ranges::any_of(passing_pull_phrases, [&](auto phrase) { return contains(message, phrase); });
}

} // namespace cofferdam
