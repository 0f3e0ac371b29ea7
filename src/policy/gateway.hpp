#pragma once

#include "base/guarded_path.hpp"
#include "base/operation.hpp"
#include "policy/audit.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam::policy {

/// How a request has fared with the policy.
enum class permission { refused, allowed, approved };

/// Decides whether a valid request may run. It asks the policy gate and then, if approval is required, checks a token
/// or asks the approver. Each decision goes to the audit log.
class gateway {
public:
    gateway(std::shared_ptr<gate> policy_gate, policy_options config);

    /// If the request is refused, `outcome` is the refusal. Throws on cancellation, and if the audit log
    /// fails.
    [[nodiscard]] awaitable<permission> pass(operation& op, std::uint64_t run_id, std::shared_ptr<const request> req,
                                             result& outcome) const;

    [[nodiscard]] const audit_log& audit() const { return audit_; }

private:
    /// Redeems the token of a request that needs approval, updates `answer`, and returns the request's approval id.
    [[nodiscard]] awaitable<std::string> check_token(std::uint64_t run_id, const request& req, decision& answer) const;

    std::shared_ptr<gate> gate_;
    policy_options config_;
    audit_log audit_;
    std::vector<guarded_path> guarded_;
};

} // namespace cofferdam::policy
