#pragma once

#include "cli/application.hpp"
#include "rpc/batch_line.hpp"

#include <list>

namespace cofferdam::cli {

/// The sandboxes that the lines of a batch name. Each sandbox runs one line at a time.
class batch_sandboxes {
public:
    batch_sandboxes(application& app, const invocation& args);

    /// Returns why a line cannot run, or an empty string. Call it for every line, in the order of the input.
    ///
    /// A line that would have to wait for a sandbox to close is rejected too, because the line that closes the sandbox
    /// may be queued behind it.
    std::string admit(const rpc::batch_line& line);

    /// If the sandbox of an admitted line is busy, takes the line and returns true. Otherwise marks the sandbox busy.
    bool hold(rpc::batch_line& line);
    [[nodiscard]] std::size_t held() const { return held_; }

    /// Runs a line that was not held, or that `next_after` returned.
    void start(rpc::batch_line& line, std::function<void(error_code, result)> done);
    /// Returns the next held line of a sandbox. Call it when the sandbox's current line has been answered.
    std::optional<rpc::batch_line> next_after(const std::string& name);

    /// Closes every sandbox. If that fails for some, prints why and returns false.
    awaitable<bool> close_all();

private:
    struct named_sandbox {
        std::optional<sandbox> handle;
        request::settings opened_with; ///< The template request of `handle`.
        bool has_run = false;
        bool busy = false;
        std::list<rpc::batch_line> waiting;
    };

    /// What a sandbox keeps from other lines until it closes.
    struct claim {
        std::optional<std::string> stored_tenant; ///< The tenant of its stored workspace, if it has one.
        std::uint64_t memory = 0;
    };

    /// Returns why the open sandboxes leave no room for a line whose container needs `memory`, or an empty string.
    [[nodiscard]] std::string check_room(bool opens_sandbox, std::uint64_t memory) const;

    /// Makes the sandbox if the line is its first. Otherwise throws `std::invalid_argument` unless the line fits it.
    void prepare(named_sandbox& entry, const rpc::batch_line& line);

    /// Returns the tenant whose stored workspace `line` would use by its own fields and the defaults, if any.
    [[nodiscard]] std::optional<std::string> stored_for(const rpc::batch_line& line) const;

    application& app_;
    std::size_t max_open_;
    std::uint64_t max_memory_;
    sandbox_options limits_;
    std::map<std::string, claim> claimed_; ///< The sandboxes that will be open once the admitted lines have run.
    std::map<std::string, named_sandbox> sandboxes_;
    std::size_t held_ = 0;
};

} // namespace cofferdam::cli
