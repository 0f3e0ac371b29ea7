#pragma once

#include "base/async.hpp"

#include <cofferdam/images.hpp>
#include <cofferdam/policy.hpp>
#include <cofferdam/result.hpp>
#include <cofferdam/usage.hpp>

#include <mutex>

namespace cofferdam::policy {

/// The audit log, if there is one. Each function throws `errc::audit_failed` if its record was not written.
class audit_log {
public:
    explicit audit_log(const std::filesystem::path& file);

    /// The log's path with links resolved, or an empty string if there is no log.
    [[nodiscard]] const std::string& path() const { return real_path_; }

    /// Returns the name of a run in the records. No other runner's run has the same.
    [[nodiscard]] std::string run_name(std::uint64_t run_id) const;

    // A `run_id` is such a name, or a sandbox's id. For a sandbox, `settings` are those of its template.

    /// `decided_by` is "gate", "token" or "approver".
    [[nodiscard]] awaitable<void> record_decision(std::string run_id, const request::contents& values,
                                                  const decision& answer, std::string_view decided_by) const;
    [[nodiscard]] awaitable<void> record_unsandboxed(std::string run_id, const request::settings& settings) const;
    [[nodiscard]] awaitable<void> record_network_refusal(std::string run_id, std::string tenant,
                                                         std::string reason) const;
    /// `sandbox_id` is empty for a run in a container of its own.
    [[nodiscard]] awaitable<void> record_outcome(std::string_view sandbox_id, const request::settings& settings,
                                                 const result& outcome) const;
    [[nodiscard]] awaitable<void> record_sandbox_opened(std::string sandbox_id,
                                                        const request::settings& settings) const;
    [[nodiscard]] awaitable<void> record_sandbox_closed(std::string sandbox_id, const request::settings& settings,
                                                        const sandbox_report& end) const;
    /// Records an attempt to save a sandbox as `image`.
    [[nodiscard]] awaitable<void> record_snapshot(std::string sandbox_id, const request::settings& settings,
                                                  std::string image, const image_report& report) const;
    /// Records that the sandbox `fork_id` has opened as a copy of `sandbox_id`.
    [[nodiscard]] awaitable<void> record_fork(std::string sandbox_id, const request::settings& settings,
                                              std::string fork_id) const;

private:
    class record;

    [[nodiscard]] static record begin(std::string_view event, const std::string& run_id, const std::string& tenant);
    [[nodiscard]] static record begin_for_sandbox(std::string_view event, const std::string& sandbox_id,
                                                  const request::settings& settings);
    [[nodiscard]] awaitable<void> append(record line) const;

    std::string path_;
    std::string real_path_;
    std::string runner_name_;  ///< Sets this runner's runs apart from others in the same file.
    mutable std::mutex mutex_; ///< Keeps this runner's threads from competing for the file's lock.
    /// Whether the last record timed out on that lock or on a pipe. The next one then does not wait.
    mutable bool waited_in_vain_ = false;
};

} // namespace cofferdam::policy
