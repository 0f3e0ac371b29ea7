#pragma once

// Gives a run or a sandbox the network access that its request asks for.

#include "runner/runner_impl.hpp"

namespace cofferdam::detail {

/// Returns null if the request needs no tunnel. `id` is the run's or the sandbox's, for the audit log.
std::shared_ptr<network::tunnel> open_tunnel(const std::shared_ptr<runner_impl>& runner,
                                             std::shared_ptr<guest_connection> connection,
                                             const request::settings& settings, const std::string& id);

/// A command's API token, if its request calls for one. The token is valid until this object is destroyed.
class run_token {
public:
    /// `tunnel` may be null.
    run_token(const runner_impl& runner, const request::settings& settings, const std::string& run_id,
              network::tunnel* tunnel);
    run_token(const run_token&) = delete;
    run_token& operator=(const run_token&) = delete;
    ~run_token();

    /// Adds the token to the command's variables, and the tunnel's addresses to those of the command or its shell.
    void add_variables(protocol::command& command) const;

private:
    const runner_impl& runner_;
    network::tunnel* tunnel_;
    std::string run_name_;
    std::shared_ptr<const std::string> token_;
};

} // namespace cofferdam::detail
