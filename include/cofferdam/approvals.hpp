#pragma once

#include <cofferdam/request.hpp>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace cofferdam::policy {

/// Issues and checks approval tokens. Give it to the runner in `policy_options::approvals`.
///
/// A run that needs approval ends with a `result::approval_id`, which names the exact request: its command, stdin,
/// environment, tenant, workspace, limits and the rest. Once someone has agreed, `issue` a token for that id, and send
/// the same request again with it. A token works once, and never overrides a block.
///
/// Threads: any member function may be called from any thread.
class approvals {
public:
    /// The key and the used tokens are in memory, so tokens work with this object only.
    approvals();

    /// They are in `folder`, which is made if need be, so tokens work once among all the processes that share it.
    /// Whoever can read it can issue tokens. Blocks; throws `std::runtime_error`.
    explicit approvals(const std::filesystem::path& folder);

    approvals(const approvals&) = delete;
    approvals& operator=(const approvals&) = delete;
    ~approvals();

    /// Throws `std::invalid_argument` if `approval_id` is not one, or `valid_for` is not above 0.
    [[nodiscard]] std::string issue(std::string_view approval_id,
                                    std::chrono::milliseconds valid_for = std::chrono::minutes{10}) const;

private:
    friend class gateway;

    [[nodiscard]] const std::string& folder() const;
    [[nodiscard]] std::string id_of(const request::settings& asked) const;
    /// Uses the token up, or says why it is no good. Blocks.
    std::string redeem(std::string_view token, std::string_view approval_id);

    struct state;
    std::unique_ptr<state> state_;
};

} // namespace cofferdam::policy
