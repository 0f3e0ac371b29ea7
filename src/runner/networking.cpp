#include "runner/networking.hpp"

#include "connection/execution.hpp"

#include <cofferdam/tokens.hpp>

namespace cofferdam::detail {
namespace {

awaitable<void> record_refusal(std::shared_ptr<runner_impl> home, std::uint64_t id, std::string tenant,
                               std::string reason) {
    try {
        co_await home->gateway.audit().network_refused(id, std::move(tenant), std::move(reason));
    } catch (const std::exception& thrown) {
        home->log.warn(thrown.what());
    }
}

} // namespace

std::shared_ptr<network::tunnel> open_tunnel(const std::shared_ptr<runner_impl>& home,
                                             std::shared_ptr<guest_connection> link, const request::settings& asked,
                                             std::uint64_t id) {
    if (!asked.network.api_bridge && asked.network.allowed_hosts.empty()) {
        return nullptr;
    }
    auto on_refusal = [home, id, tenant = asked.tenant](std::string reason) {
        return record_refusal(home, id, tenant, std::move(reason));
    };
    return std::make_shared<network::tunnel>(
        home->strand, std::move(link),
        network::terms{network::routes{asked.network}, home->settings.network, home->roots, {}, std::move(on_refusal)});
}

run_token::run_token(const runner_impl& home, const request::settings& asked, std::uint64_t id,
                     network::tunnel* through)
    : home_(home), tunnel_(through) {
    if (!asked.network.api_bridge && !asked.network.name) {
        return;
    }
    const auto life = asked.timeout + asked.termination_grace;
    token_claims claims;
    claims.tenant = asked.tenant;
    claims.run = run_ = home.gateway.audit().name_of(id);
    claims.audience = asked.network.token_audience;
    claims.scopes = asked.network.token_scopes;
    claims.expires = std::chrono::system_clock::now() + life;
    token_ = std::make_shared<const std::string>(home.settings.network.tokens->issue(claims));
    if (through != nullptr) {
        through->admit(token_, after(life));
    }
}

run_token::~run_token() {
    if (token_) {
        home_.settings.network.tokens->revoke(run_);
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
