#pragma once

#include "cli/application.hpp"
#include "cli/batch_turns.hpp"

namespace cofferdam::cli {

/// The sandboxes that the lines of a batch name. Each sandbox runs one line at a time.
class batch_sandboxes {
public:
    batch_sandboxes(application& app, const invocation& args);

    /// Asks the engine how much memory the runner can admit, unless that is known. Call it before a sandbox's line.
    awaitable<void> learn_max_memory();

    /// Returns why a line cannot run, or an empty string. Call it for every line, in the order of the input.
    ///
    /// A line that would have to wait for a sandbox to close is rejected too, because the line that closes the sandbox
    /// may be queued behind it. So is a sandbox that would leave too little for `awaited_memory`, which an earlier line
    /// still needs.
    std::string admit(const rpc::batch_line& line, std::uint64_t awaited_memory);

    /// Returns what the line must wait its turn for. Call it just before `admit`.
    [[nodiscard]] std::vector<batch_turns::resource> resources_of(const rpc::batch_line& line) const;

    /// Runs an admitted line of a sandbox, in its turn.
    void start(rpc::batch_line& line, std::function<void(error_code, result)> done);

    /// Closes every sandbox. If that fails for some, prints why and returns false.
    awaitable<bool> close_all();

private:
    struct named_sandbox {
        std::optional<sandbox> handle;
        request::settings opened_with; ///< The template request of `handle`.
        bool has_run = false;
    };

    /// What a sandbox keeps from other lines until it closes.
    struct claim {
        std::optional<std::string> stored_tenant; ///< The tenant of its stored workspace, if it has one.
        std::uint64_t memory = 0;
    };

    /// Returns why the open sandboxes leave no room for a line whose container needs `memory`, or an empty string.
    [[nodiscard]] std::string check_room(bool opens_sandbox, std::uint64_t memory, std::uint64_t awaited_memory) const;

    /// Makes the sandbox if the line is its first. Otherwise throws `std::invalid_argument` unless the line fits it.
    void prepare(named_sandbox& entry, const rpc::batch_line& line);

    /// Returns the tenant whose stored workspace `line` would use by its own fields and the defaults, if any.
    [[nodiscard]] std::optional<std::string> stored_for(const rpc::batch_line& line) const;

    application& app_;
    std::size_t max_open_;
    std::optional<std::uint64_t> max_memory_;
    sandbox_options limits_;
    std::map<std::string, claim> claimed_; ///< The sandboxes that will be open once the admitted lines have run.
    std::map<std::string, named_sandbox> sandboxes_;
};

} // namespace cofferdam::cli
