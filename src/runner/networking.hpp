#pragma once

// What a run or a sandbox gets of the network that its request asks for.

#include "network/tunnel.hpp"
#include "runner/runner_impl.hpp"

namespace cofferdam::detail {

/// Null if `asked` needs none. `id` is the run's or the sandbox's, for the audit log.
std::shared_ptr<network::tunnel> open_tunnel(const std::shared_ptr<runner_impl>& home,
                                             std::shared_ptr<guest_connection> link, const request::settings& asked,
                                             std::uint64_t id);

/// A command's token, if its request calls for one. It is good until this is destroyed.
class run_token {
public:
    run_token(const runner_impl& home, const request::settings& asked, std::uint64_t id, network::tunnel* through);
    run_token(const run_token&) = delete;
    run_token& operator=(const run_token&) = delete;
    ~run_token();

    /// Adds it, and how to reach the tunnel, to what the command or its shell is started with.
    void add_variables(protocol::command& command) const;

private:
    const runner_impl& home_;
    network::tunnel* tunnel_;
    std::string run_;
    std::shared_ptr<const std::string> token_;
};

} // namespace cofferdam::detail
