#pragma once

#include "cli/application.hpp"
#include "rpc/batch_line.hpp"

#include <list>

namespace cofferdam::cli {

/// The sandboxes that a batch's lines name. Each takes one line at a time.
class batch_sandboxes {
public:
    batch_sandboxes(application& app, std::size_t most, const sandbox_options& limits)
        : app_(app), most_(most), limits_(limits) {}

    /// For every line, in the order of the input. Gives why it cannot be run, or nothing. That is also so for one that
    /// would wait for a sandbox to close, since the line that closes it may be stuck behind it.
    std::string admit(const batch_line& line);

    /// Keeps an admitted line, and gives true, if its sandbox is busy with another.
    bool hold(batch_line& line);
    [[nodiscard]] std::size_t held() const { return held_; }

    /// Runs a line that was not held, or that `next_after` gave.
    void start(batch_line& line, std::function<void(error_code, result)> done);
    /// The next line of the sandbox, whose last has been answered.
    std::optional<batch_line> next_after(const std::string& name);

    /// Gives false, and says why, if that failed for some.
    awaitable<bool> close_all();

private:
    struct named {
        std::optional<sandbox> place;
        bool stored = false;
        bool has_run = false;
        bool busy = false;
        std::list<batch_line> waiting;
    };

    /// The tenant whose stored workspace `line` asks for by itself, or nothing.
    [[nodiscard]] std::optional<std::string> stored_for(const batch_line& line) const;

    application& app_;
    std::size_t most_;
    sandbox_options limits_;
    /// Those that are open after the admitted lines, with the tenants whose stored workspaces they have.
    std::map<std::string, std::optional<std::string>> claimed_;
    std::map<std::string, named> sandboxes_;
    std::size_t held_ = 0;
};

} // namespace cofferdam::cli
