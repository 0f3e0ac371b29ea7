#include "runner/networking.hpp"

#include <cofferdam/tokens.hpp>

#include <algorithm>

namespace cofferdam::detail {
namespace {

/// Adds those of `defaults` whose names `variables` does not have.
void add_missing(std::vector<std::string>& variables, const std::map<std::string, std::string>& defaults) {
    for (const auto& [name, value] : defaults) {
        auto variable = name + '=';
        if (std::ranges::none_of(variables, [&](const auto& present) { return present.starts_with(variable); })) {
            variables.push_back(std::move(variable.append(value)));
        }
    }
}

awaitable<void> record_refusal(std::shared_ptr<runner_impl> runner, std::string id, std::string tenant,
                               std::string reason) {
    try {
        co_await runner->gateway.audit().record_network_refusal(id, std::move(tenant), std::move(reason));
    } catch (const std::exception& thrown) {
        runner->log.warn(thrown.what());
    }
}

} // namespace

std::shared_ptr<network::tunnel> open_tunnel(const std::shared_ptr<runner_impl>& runner,
                                             std::shared_ptr<guest_connection> connection,
                                             const request::settings& settings, const std::string& id) {
    if (!settings.network.api_bridge && settings.network.allowed_hosts.empty()) {
        return nullptr;
    }
    auto on_refusal = [runner, id, tenant = settings.tenant](std::string reason) {
        return record_refusal(runner, id, tenant, std::move(reason));
    };
    return std::make_shared<network::tunnel>(
        runner->strand, std::move(connection),
        network::tunnel_config{settings.network, runner->config.network, runner->network_state, std::move(on_refusal)});
}

run_token::run_token(const runner_impl& runner, const request::settings& settings, const std::string& run_id,
                     network::tunnel* tunnel)
    : runner_(runner), tunnel_(tunnel) {
    if (!settings.network.api_bridge && !settings.network.name) {
        return;
    }
    const auto validity = settings.timeout + settings.termination_grace;
    token_claims claims;
    claims.tenant = settings.tenant;
    claims.run = run_name_ = run_id;
    claims.audience = settings.network.token_audience;
    claims.scopes = settings.network.token_scopes;
    claims.expires = std::chrono::system_clock::now() + validity;
    token_ = std::make_shared<const std::string>(runner.config.network.tokens->issue(claims));
    if (tunnel != nullptr) {
        tunnel->admit(token_, after(validity));
    }
}

run_token::~run_token() {
    if (token_) {
        runner_.config.network.tokens->revoke(run_name_);
    }
}

void run_token::add_variables(protocol::command& command) const {
    if (token_) {
        add_missing(command.env, {{"COFFERDAM_API_TOKEN", *token_}});
    }
    if (tunnel_ != nullptr) {
        add_missing(command.shell.empty() ? command.env : command.shell_env, tunnel_->variables());
    }
}

} // namespace cofferdam::detail
