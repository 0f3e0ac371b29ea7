#pragma once

#include "base/guarded_path.hpp"
#include "base/operation.hpp"
#include "policy/audit.hpp"
#include "policy/timed_decision.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam::policy {

/// How a request has got past the policy.
enum class permission { allowed, approved };

/// Decides whether a valid request may run. It asks the policy gate and then, if approval is required, checks a token
/// or asks the approver. Each decision goes to the audit log.
class gateway {
public:
    gateway(std::shared_ptr<gate> policy_gate, policy_options config);

    /// Throws `errc::refused` with the reason if the request is refused. It also throws on cancellation, and if the
    /// audit log fails. `run_id` is for that log.
    [[nodiscard]] awaitable<permission> pass(operation& op, std::string run_id,
                                             std::shared_ptr<const request> req) const;
    /// The same for an action. `subject` has the settings that it concerns, and `operand` may be empty.
    [[nodiscard]] awaitable<void> pass_action(operation& op, std::string run_id, action what, std::string operand,
                                              request subject) const;

    [[nodiscard]] const audit_log& audit() const { return audit_; }

private:
    [[nodiscard]] awaitable<permission> decide(operation& op, std::string run_id, std::shared_ptr<const request> req,
                                               decision_source ask_gate) const;
    /// Redeems the token of a request that needs approval, updates `answer`, and returns the request's approval id.
    [[nodiscard]] awaitable<std::string> check_token(std::string run_id, const request& req, decision& answer) const;

    std::shared_ptr<gate> gate_;
    policy_options config_;
    audit_log audit_;
    std::vector<guarded_path> guarded_;
};

} // namespace cofferdam::policy
