#pragma once

#include "engine/child_process.hpp"
#include "engine/http_exchange.hpp"
#include "posix/descriptor.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// A `kubectl proxy` process, which adds the user's credentials to each request and passes it to the API server.
///
/// Whoever can connect to it acts as the user. So it listens on a Unix socket in a private folder, and both are deleted
/// as soon as it listens. The socket is then reached only through a descriptor that this object holds.
///
/// The process ends with this object, or with the host process however that ends. Nothing waits for it meanwhile, so it
/// does not keep the execution context running.
class kubectl_proxy {
public:
    /// The proxy's name in errors.
    static constexpr const char* name = "kubectl proxy";

    /// Starts a proxy for the context in `cluster`, and waits until it listens. Throws as `run_program` does.
    static awaitable<std::shared_ptr<kubectl_proxy>> start(kubernetes_options cluster, clock::time_point deadline);

    /// Only `start` calls this.
    kubectl_proxy(const executor& strand, const program& command) : process_(strand, command) {}
    kubectl_proxy(const kubectl_proxy&) = delete;
    kubectl_proxy& operator=(const kubectl_proxy&) = delete;
    ~kubectl_proxy();

    /// Connects `socket` to the proxy. Throws as `connect_unix_socket` does: the connection is refused if it has died.
    awaitable<void> connect(unix_socket& socket, clock::time_point deadline);

private:
    child_process process_;
    descriptor socket_file_;
};

} // namespace cofferdam
