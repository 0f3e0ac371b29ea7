#include "policy/gateway.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "policy/consultation.hpp"
#include "posix/paths.hpp"

#include <cofferdam/approvals.hpp>

namespace cofferdam::policy {

gateway::gateway(std::shared_ptr<gate> judge, policy_options settings)
    : gate_(std::move(judge)), settings_(std::move(settings)), audit_(settings_.audit_log) {}

awaitable<bool> gateway::pass(operation& op, std::uint64_t run, std::shared_ptr<const request> asked,
                              result& outcome) const {
    const question to_gate = [judge = gate_, asked] { return judge->decide(*asked); };
    auto answer = co_await consult(op, "the policy gate", to_gate, settings_.gate_timeout);
    co_await audit_.decided(run, asked->values(), answer, "gate");

    std::string approval_id;
    if (answer.verdict() == verdict::require_approval && settings_.approvals) {
        approval_id = co_await check_token(run, asked->values(), answer);
    }
    if (answer.verdict() == verdict::require_approval && settings_.approver) {
        const question to_approver = [approver = settings_.approver, asked, reason = answer.reason()] {
            return approver(*asked, reason);
        };
        answer = co_await consult(op, "the approver", to_approver, settings_.approver_timeout);
        co_await audit_.decided(run, asked->values(), answer, "approver");
    }
    op.throw_if_cancelled();
    if (answer.verdict() == verdict::allow) {
        co_return true;
    }

    const bool blocked = answer.verdict() == verdict::block;
    outcome.status = blocked ? status::blocked : status::approval_required;
    outcome.approval_id = blocked ? "" : approval_id;
    outcome.exit_code = 126;
    outcome.err.data = (answer.reason().empty() ? "refused by policy" : answer.reason()) + '\n';
    outcome.err.total_bytes = outcome.err.data.size();
    co_return false;
}

awaitable<std::string> gateway::check_token(std::uint64_t run, const request::settings& asked, decision& answer) const {
    std::string id;
    const std::function<void()> check = [&] {
        id = settings_.approvals->id_of(asked);
        if (!asked.approval_token.empty()) {
            const auto fault = settings_.approvals->redeem(asked.approval_token, id);
            answer = fault.empty() ? decision::allow() : decision::require_approval(answer.reason() + '\n' + fault);
        }
    };
    try {
        co_await offload(check);
    } catch (const std::exception& thrown) {
        answer = decision::block("the approval token cannot be checked: " + one_line(thrown.what()));
    }
    if (!asked.approval_token.empty()) {
        co_await audit_.decided(run, asked, answer, "token");
    }
    co_return id;
}

void gateway::require_out_of_reach(const std::string& workspace) const {
    const auto require = [&](const std::string& what, const std::string& path) {
        if (within(path, workspace)) {
            throw failure{errc::invalid_request, what + ' ' + quote(path) + " is in the workspace " + quote(workspace) +
                                                     ", where commands can reach it; keep it elsewhere"};
        }
    };
    require("the audit log", audit_.path());
    if (settings_.approvals) {
        require("the folder for approvals", settings_.approvals->folder());
    }
}

} // namespace cofferdam::policy
