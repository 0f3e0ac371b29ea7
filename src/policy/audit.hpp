#pragma once

#include "support/asio.hpp"

#include <cofferdam/policy.hpp>
#include <cofferdam/result.hpp>

namespace cofferdam::policy {

/// The audit log, if there is one. Each function throws `errc::audit_failed` if its record was not written.
class audit_log {
public:
    explicit audit_log(const std::filesystem::path& file);

    /// With links resolved; empty if there is no log.
    [[nodiscard]] const std::string& path() const { return real_path_; }

    /// `by` is who has decided.
    [[nodiscard]] awaitable<void> decided(std::uint64_t run, const request::settings& asked, const decision& answer,
                                          std::string_view by) const;
    [[nodiscard]] awaitable<void> unsandboxed(std::uint64_t run, const request::settings& asked) const;
    [[nodiscard]] awaitable<void> ended(std::uint64_t run, const request::settings& asked, const result& outcome) const;

private:
    class record;

    [[nodiscard]] record begin(std::string_view event, std::uint64_t run, const request::settings& asked) const;
    [[nodiscard]] awaitable<void> append(record line) const;

    std::string path_;
    std::string real_path_;
    std::string runner_; ///< Sets this runner's runs apart from others in the same file.
};

} // namespace cofferdam::policy
