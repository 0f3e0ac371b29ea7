#include "policy/gateway.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "request/setting.hpp"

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

awaitable<permission> gateway::pass(operation& op, std::string run_id, std::shared_ptr<const request> req) const {
    decision_source ask_gate = [policy_gate = gate_, req] { return policy_gate->decide(*req); };
    return decide(op, std::move(run_id), std::move(req), std::move(ask_gate));
}

awaitable<void> gateway::pass_action(operation& op, std::string run_id, action what, std::string operand,
                                     request subject) const {
    request::command& command = cofferdam::detail::request_access::values_of(subject);
    command = {std::nullopt, {std::string{to_string(what)}}};
    if (!operand.empty()) {
        command.argv.push_back(std::move(operand));
    }
    const auto req = std::make_shared<const request>(std::move(subject));
    const decision_source ask_gate = [policy_gate = gate_, what, req] {
        return policy_gate->decide_action(what, *req);
    };
    co_await decide(op, run_id, req, ask_gate);
}

awaitable<permission> gateway::decide(operation& op, std::string run_id, std::shared_ptr<const request> req,
                                      decision_source ask_gate) const {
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
    const auto reason = answer.reason().empty() ? "refused by policy" : answer.reason();
    throw answer.verdict() == verdict::block ? failure{errc::refused, reason}
                                             : failure::needs_approval(reason, std::move(approval_id));
}

awaitable<std::string> gateway::check_token(std::string run_id, const request& req, decision& answer) const {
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
