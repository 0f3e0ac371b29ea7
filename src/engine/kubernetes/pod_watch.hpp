#pragma once

#include "engine/kubernetes/api_client.hpp"

namespace cofferdam {

/// Follows the changes of one pod. The API server may end a watch at any time, so this begins a new one when it must.
class pod_watch {
public:
    /// `api` must outlive the object.
    pod_watch(api_client& api, std::string name) : api_(api), name_(std::move(name)) {}

    /// Returns the pod's JSON as it is now, and on later calls once it may have changed. That is null if the pod does
    /// not exist. Throws `no_answer_in_time` at the deadline, and `kubernetes_api_error` if the watch is not allowed.
    awaitable<boost::json::value> next(clock::time_point deadline);

private:
    awaitable<boost::json::value> list(clock::time_point deadline);
    awaitable<std::optional<boost::json::value>> read_change(clock::time_point deadline);
    [[nodiscard]] std::string query() const;

    api_client& api_;
    std::string name_;
    std::optional<std::string> listed_version_; ///< Where the watch begins. It is empty while a list is needed.
    std::optional<api_connection> connection_;
    std::optional<http_exchange> events_;
    retry_delay delay_;
};

} // namespace cofferdam
