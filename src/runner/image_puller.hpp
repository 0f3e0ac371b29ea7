#pragma once

#include "base/operation.hpp"

#include <cofferdam/images.hpp>
#include <cofferdam/request.hpp>

#include <map>
#include <optional>
#include <set>

namespace cofferdam::detail {

class runner_impl;

/// Applies `options::pull`, and lets all that want one image share one pull.
///
/// A pull belongs to no run. It goes on while anything waits for it, and a shutdown waits for its end.
///
/// Thread safety: call only on the runner's strand. The constructor is safe anywhere.
class image_puller {
public:
    /// The runner must outlive this object.
    explicit image_puller(runner_impl& runner) : runner_(runner) {}

    /// Throws `errc::refused` unless the policy gate lets a request with `settings` cause the pull. Call it before each
    /// of the pulls below. `run_id` is for the audit log.
    awaitable<void> pass_gate(operation& op, std::string run_id, const std::string& image,
                              const request::settings& settings, std::string approval_token) const;

    /// Returns whether `pull_before_start` has anything to do. It asks the engine nothing.
    [[nodiscard]] bool must_pull_before_start(const std::string& image) const;
    /// Waits for the first pull under `pull_policy::always`, or for the pull of an image that is known to be missing.
    awaitable<void> pull_before_start(operation& op, std::string image);

    /// Returns whether the policy answers the failure of a start with a pull.
    [[nodiscard]] bool can_remedy(const failure& start_failure, const std::string& image) const;
    /// Pulls an image that a start has not found. `asked_at` is when the container was asked for: a pull that has ended
    /// since then counts as this one.
    awaitable<void> pull_missing(operation& op, std::string image, clock::time_point asked_at);

    /// Pulls an image whatever the policy says, and fills in `report` even if it throws.
    awaitable<void> pull_now(operation& op, std::string image, image_report& report);

    /// Adds a line to the report's log, and passes it to `options::on_pull_progress`.
    void report_progress(const std::string& image, image_report& report, std::string_view line) const;

private:
    struct shared_pull;

    [[nodiscard]] bool policy_covers(const std::string& image) const;
    /// Returns the pull of `image` that is under way or ended after `asked_at`, or failed shortly before. Starts one if
    /// there is none.
    std::shared_ptr<shared_pull> find_or_begin(const std::string& image, clock::time_point asked_at);
    std::shared_ptr<shared_pull> begin(const std::string& image);
    static awaitable<void> wait_for(operation& op, std::shared_ptr<shared_pull> pull);
    awaitable<void> perform(std::shared_ptr<shared_pull> pull);
    void end(shared_pull& pull, std::optional<failure> error);

    runner_impl& runner_;
    // The keys of both are names with a tag or a digest.
    std::map<std::string, std::shared_ptr<shared_pull>> pulls_; ///< The latest pull of each image, if it is recent.
    std::set<std::string> up_to_date_; ///< The images that `pull_policy::always` has dealt with.
};

} // namespace cofferdam::detail
