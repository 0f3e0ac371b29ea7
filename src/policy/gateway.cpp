#include "policy/gateway.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "policy/timed_decision.hpp"

#include <cofferdam/approvals.hpp>

namespace cofferdam::policy {

gateway::gateway(std::shared_ptr<gate> policy_gate, policy_options config)
    : gate_(std::move(policy_gate)), config_(std::move(config)), audit_(config_.audit_log) {
    guarded_.emplace_back("the audit log", config_.audit_log);
    guarded_.emplace_back("the folder for approvals", config_.approvals ? config_.approvals->folder() : "");
    for (const auto& path : config_.guarded_files) {
        guarded_.emplace_back("the guarded file", path);
    }
}

awaitable<permission> gateway::pass(operation& op, std::uint64_t run_id, std::shared_ptr<const request> req,
                                    result& outcome) const {
    const decision_source ask_gate = [policy_gate = gate_, req] { return policy_gate->decide(*req); };
    auto answer = co_await decide_within(op, "the policy gate", ask_gate, config_.gate_timeout);
    co_await audit_.record_decision(run_id, req->values(), answer, "gate");

    const bool needs_approval = answer.verdict() == verdict::require_approval;
    std::string approval_id;
    if (answer.verdict() == verdict::require_approval && config_.approvals) {
        approval_id = co_await check_token(run_id, *req, answer);
    }
    if (answer.verdict() == verdict::require_approval && config_.approver) {
        const decision_source ask_approver = [approver = config_.approver, req, reason = answer.reason()] {
            return approver(*req, reason);
        };
        answer = co_await decide_within(op, "the approver", ask_approver, config_.approver_timeout);
        co_await audit_.record_decision(run_id, req->values(), answer, "approver");
    }
    op.throw_if_cancelled();
    if (answer.verdict() == verdict::allow) {
        co_return needs_approval ? permission::approved : permission::allowed;
    }

    const bool blocked = answer.verdict() == verdict::block;
    outcome.status = blocked ? status::blocked : status::approval_required;
    outcome.approval_id = blocked ? "" : approval_id;
    outcome.exit_code = 126;
    outcome.err.data = (answer.reason().empty() ? "refused by policy" : answer.reason()) + '\n';
    outcome.err.total_bytes = outcome.err.data.size();
    co_return permission::refused;
}

awaitable<std::string> gateway::check_token(std::uint64_t run_id, const request& req, decision& answer) const {
    const auto& settings = req.values();
    std::string id;
    const std::function<void()> check = [&] {
        id = config_.approvals->id_of(req);
        if (!settings.approval_token.empty()) {
            const auto problem = config_.approvals->redeem(settings.approval_token, id);
            answer = problem.empty() ? decision::allow() : decision::require_approval(answer.reason() + '\n' + problem);
        }
    };
    try {
        co_await offload(check);
    } catch (const std::exception& thrown) {
        answer = decision::block("the approval token cannot be checked: " + one_line(thrown.what()));
    }
    if (!settings.approval_token.empty()) {
        co_await audit_.record_decision(run_id, settings, answer, "token");
    }
    co_return id;
}

} // namespace cofferdam::policy
