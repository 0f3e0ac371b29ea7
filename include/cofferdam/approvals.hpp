#pragma once

#include <cofferdam/request.hpp>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace cofferdam::policy {

/// Issues and checks single-use tokens that let a request run after a person has approved it.
///
/// Give this object to the runner in `policy_options::approvals`. A run that needs approval then ends with a
/// `result::approval_id`, which identifies the exact request: its command, stdin, environment, tenant, workspace,
/// limits and every other setting. Once someone has agreed, `issue` a token for that id and send the same request again
/// with `request::approval_token`. A token works once, and never overrides a `verdict::block`.
///
/// Thread safety: any member function may be called from any thread.
class approvals {
public:
    /// Keeps the signing key and the record of used tokens in memory, so tokens work only with this object.
    approvals();

    /// Keeps the signing key and the record of used tokens in `folder`, which is created if it is missing.
    ///
    /// A token then works once across all the processes that share the folder. Anyone who can read the folder can issue
    /// tokens. This constructor blocks on file I/O.
    ///
    /// Throws `std::runtime_error` if the folder or the key in it cannot be used.
    explicit approvals(const std::filesystem::path& folder);

    /// The object is neither copyable nor movable. Share it through a `std::shared_ptr`.
    approvals(const approvals&) = delete;
    approvals& operator=(const approvals&) = delete;

    /// Destroys the object. Its unused tokens stay valid only if the key is kept in a folder.
    ~approvals();

    /// Returns a token that approves the request identified by `approval_id`, and that expires after `valid_for`.
    ///
    /// Throws `std::invalid_argument` if `approval_id` is malformed or `valid_for` is not positive.
    [[nodiscard]] std::string issue(std::string_view approval_id,
                                    std::chrono::milliseconds valid_for = std::chrono::minutes{10}) const;

private:
    friend class gateway;

    /// Returns the canonical path of the folder, or an empty string if the state is in memory.
    [[nodiscard]] const std::string& folder() const;

    /// Computes the approval id of a request.
    [[nodiscard]] std::string id_of(const request& req) const;

    /// Marks one of the tokens, which spaces separate, as used and returns an empty string, or returns why they are
    /// rejected. May block.
    std::string redeem(std::string_view tokens, std::string_view approval_id);
    std::string redeem_one(std::string_view token, std::string_view approval_id);

    struct state;
    std::unique_ptr<state> state_;
};

} // namespace cofferdam::policy
