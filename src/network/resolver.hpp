#pragma once

// Name lookups for the proxy and the API bridge.
//
// getaddrinfo blocks and cannot be cancelled, and a command chooses the names. Each lookup therefore runs on a detached
// thread that nothing waits for. Asio's resolver would run them all on one thread, which its context joins.

#include "base/async.hpp"
#include "network/endpoints.hpp"

namespace cofferdam::network {

/// The most lookup threads of one tunnel. Its further lookups wait for those.
inline constexpr std::size_t max_lookups_per_resolver = 4;
/// The most lookup threads of one execution context. Half of them are reserved for tunnels that have no lookup running,
/// so that tunnels with slow names leave threads for the others.
inline constexpr std::size_t max_lookups_per_context = 256;

/// The addresses of a name, or the reason why there are none.
struct lookup_result {
    std::vector<address> addresses;
    std::string error;
};

/// Looks up a name. It may block, is called on several threads at once, and may outlive the execution context.
using lookup_function = std::function<lookup_result(const std::string& host)>;

/// Looks up a name with getaddrinfo.
lookup_result system_lookup(const std::string& host);

/// One tunnel's share of the lookup threads. Use it with only one execution context.
class resolver {
public:
    explicit resolver(lookup_function look_up);

    /// Looks up `host`. Returns nothing at the deadline, or as soon as `cancelled` returns true, which is checked
    /// whenever `changes` is notified. A lookup that has started keeps its thread until the lookup function returns.
    awaitable<std::optional<lookup_result>> resolve(std::string host, clock::time_point deadline, notifier& changes,
                                                    condition cancelled) const;

private:
    struct share;
    struct job;
    class job_queue;
    class queue_service;

    std::shared_ptr<share> share_;
};

} // namespace cofferdam::network
