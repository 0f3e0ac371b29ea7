#pragma once

#include "base/async.hpp"

#include <cofferdam/policy.hpp>
#include <cofferdam/result.hpp>

namespace cofferdam::policy {

/// The audit log, if there is one. Each function throws `errc::audit_failed` if its record was not written.
class audit_log {
public:
    explicit audit_log(const std::filesystem::path& file);

    /// With links resolved; empty if there is no log.
    [[nodiscard]] const std::string& path() const { return real_path_; }

    /// What the records call a run. No other runner's has that name.
    [[nodiscard]] std::string name_of(std::uint64_t run) const;

    /// `by` is who has decided.
    [[nodiscard]] awaitable<void> decided(std::uint64_t run, const request::settings& asked, const decision& answer,
                                          std::string_view by) const;
    [[nodiscard]] awaitable<void> unsandboxed(std::uint64_t run, const request::settings& asked) const;
    [[nodiscard]] awaitable<void> network_refused(std::uint64_t run, std::string tenant, std::string reason) const;
    /// `sandbox` is 0 if there is none.
    [[nodiscard]] awaitable<void> ended(std::uint64_t run, std::uint64_t sandbox, const request::settings& asked,
                                        const result& outcome) const;

private:
    class record;

    [[nodiscard]] record begin(std::string_view event, std::uint64_t run, const std::string& tenant) const;
    [[nodiscard]] awaitable<void> append(record line) const;

    std::string path_;
    std::string real_path_;
    std::string runner_; ///< Sets this runner's runs apart from others in the same file.
};

} // namespace cofferdam::policy
