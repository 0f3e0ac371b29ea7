#include "engine/kubernetes/errors.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace cofferdam {
namespace {

using kubernetes_phrase = std::pair<std::string_view, kubernetes_cause>;

constexpr auto kubectl_error_phrases = std::to_array<kubernetes_phrase>({
    {" quota: ", kubernetes_cause::quota_exceeded},
    {"(Conflict)", kubernetes_cause::try_again}, // Creations race to update a ResourceQuota.
    {"(TooManyRequests)", kubernetes_cause::try_again},
    {"(Forbidden)", kubernetes_cause::request_denied},
    {"(Unauthorized)", kubernetes_cause::request_denied},
    {"(NotFound)", kubernetes_cause::request_denied},
    {" was refused - ", kubernetes_cause::no_cluster},
    {"connect: connection refused", kubernetes_cause::no_cluster},
});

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

/// Returns the cause of the first phrase that `text` contains.
kubernetes_cause find_kubernetes_cause(std::span<const kubernetes_phrase> phrases, std::string_view text) {
    for (const auto& [phrase, cause] : phrases) {
        if (contains(text, phrase)) {
            return cause;
        }
    }
    return kubernetes_cause::other;
}

} // namespace

kubernetes_cause classify_kubectl_error(std::string_view message) {
    return find_kubernetes_cause(kubectl_error_phrases, message);
}

kubernetes_cause classify_status_reason(std::string_view reason) {
    return find_kubernetes_cause(status_reason_phrases, reason);
}

bool is_passing_pull_error(std::string_view message) {
    return std::ranges::any_of(passing_pull_phrases, [&](auto phrase) { return contains(message, phrase); });
}

} // namespace cofferdam
