#pragma once

#include "engine/kubernetes/errors.hpp"
#include "engine/kubernetes/kubectl_proxy.hpp"

#include <boost/json/value.hpp>

namespace cofferdam {

/// The pauses between the tries of one request. They grow, and are random, so that pods which have collided once do
/// not collide again.
class retry_delay {
public:
    std::chrono::milliseconds next();

private:
    std::chrono::milliseconds longest_{50};
};

/// Returns `text` as one segment of a URL's path, or as one value of its query.
std::string url_escaped(std::string_view text);

/// A connection to the API server. It keeps the proxy through which it goes running.
struct api_connection {
    explicit api_connection(const executor& strand) : socket(strand) {}

    unix_socket socket;
    std::shared_ptr<kubectl_proxy> proxy;
};

/// Makes requests to the API server through one `kubectl_proxy`, which it starts on demand and replaces if it dies.
///
/// Its functions throw `kubernetes_api_error` for a refusal, and otherwise as those of `http_exchange` do.
class api_client {
public:
    api_client(executor strand, kubernetes_options cluster)
        : strand_(std::move(strand)), configured_(std::move(cluster)) {}

    /// Returns the API server's version. The first success fixes the context and the namespace, so that a later change
    /// of the kubeconfig's current context cannot part the runner from its pods.
    awaitable<std::string> fetch_version(clock::time_point deadline);

    /// Makes a request, and returns the answer's JSON. It repeats one that has met a conflict or was throttled.
    awaitable<boost::json::value> call(http_call request, clock::time_point deadline);

    /// Connects `connection`, for a request whose answer is a stream.
    awaitable<void> connect(api_connection& connection, clock::time_point deadline);

    /// Returns the path of the namespace's pods, or of the one that is named.
    [[nodiscard]] std::string pods_path(std::string_view name = {}) const;
    /// The same for network policies.
    [[nodiscard]] std::string policies_path(std::string_view name = {}) const;

    [[nodiscard]] const executor& strand() const { return strand_; }

private:
    awaitable<std::shared_ptr<kubectl_proxy>> running_proxy(clock::time_point deadline);
    awaitable<boost::json::value> call_once(api_connection& connection, http_call request, clock::time_point deadline);
    /// Has later connections go through a new proxy. The old one ends with its last connection.
    void retire(const std::shared_ptr<kubectl_proxy>& proxy);
    [[nodiscard]] std::string path_of(std::string_view group, std::string_view kind, std::string_view name) const;

    executor strand_;
    kubernetes_options configured_;
    kubernetes_options resolved_; ///< The options of the newest proxy, with the kubeconfig's defaults filled in.
    std::shared_ptr<kubectl_proxy> proxy_;
    bool starting_proxy_ = false;
    notifier proxy_changes_;
};

} // namespace cofferdam
