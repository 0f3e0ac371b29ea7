#pragma once

#include "base/async_mutex.hpp"
#include "batch/line.hpp"

namespace cofferdam::batch {

/// Tracks the memory and the stored workspaces that a batch's sandboxes hold until they close.
///
/// A line that would have to wait for a sandbox to close is rejected, because the line that closes the sandbox may be
/// queued behind it.
class claims {
public:
    /// `one_run` is the options' memory limit.
    claims(std::size_t max_sandboxes, std::uint64_t one_run) : max_open_(max_sandboxes), one_run_(one_run) {}

    /// Returns the sandbox, the stored workspace and the image for which the line must wait its turn, or else sets its
    /// `error`. `container` has its settings over the options. Call it for every valid line, in the order of the input.
    ///
    /// A sandbox is also rejected if it would leave too little for `awaited_memory`, which an earlier line still needs.
    std::map<std::string, lock_mode> admit(line& asked, const request::settings& container,
                                           std::uint64_t awaited_memory);

    /// How much memory the runner can admit, once that is known.
    std::optional<std::uint64_t> max_memory;

private:
    struct claim {
        std::optional<std::string> workspace_key; ///< That of its stored workspace, if it has one.
        std::uint64_t memory = 0;
    };

    /// Returns why a line that is not for an open sandbox cannot have what it `wants`, or an empty string.
    [[nodiscard]] std::string refusal_of(const line& asked, const claim& wants, std::uint64_t awaited_memory) const;

    std::size_t max_open_;
    std::uint64_t one_run_;
    std::map<std::string, claim> claimed_; ///< The sandboxes that will be open once the admitted lines have run.
};

} // namespace cofferdam::batch
