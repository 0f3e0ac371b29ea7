#pragma once

#include "base/operation.hpp"
#include "policy/audit.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam::policy {

/// Everything between a valid request and its leave to run: the gate, then a token or the approver, each on record.
class gateway {
public:
    gateway(std::shared_ptr<gate> judge, policy_options settings);

    /// Whether the request may run. If not, `outcome` is the refusal. Throws on cancellation, and if the audit log
    /// fails.
    [[nodiscard]] awaitable<bool> pass(operation& op, std::uint64_t run, std::shared_ptr<const request> asked,
                                       result& outcome) const;

    /// Throws if a command in `workspace` could read the key for approvals, or replace the audit log.
    void require_out_of_reach(const std::string& workspace) const;

    [[nodiscard]] const audit_log& audit() const { return audit_; }

private:
    /// For a request that needs approval, for the reason in `answer`. Gives its approval id.
    [[nodiscard]] awaitable<std::string> check_token(std::uint64_t run, const request::settings& asked,
                                                     decision& answer) const;

    std::shared_ptr<gate> gate_;
    policy_options settings_;
    audit_log audit_;
};

} // namespace cofferdam::policy
