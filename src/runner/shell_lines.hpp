#pragma once

#include "base/operation.hpp"

#include <list>
#include <map>

namespace cofferdam::detail {

/// The persistent shells of a sandbox, each of which takes its commands one at a time, in the order of their calls.
class shell_lines {
    struct line {
        std::list<shared_event> waiting;
        bool has_shell = false; ///< As far as its commands have been told.
    };

public:
    /// A command's place, until it is destroyed. The lines outlive it.
    class place {
    public:
        place(shell_lines& all, const std::string& shell, shared_event wake)
            : all_(all), line_(all.lines_.try_emplace(shell).first),
              own_(line_->second.waiting.insert(line_->second.waiting.end(), std::move(wake))) {}
        place(const place&) = delete;
        place& operator=(const place&) = delete;

        ~place() {
            auto& [waiting, has_shell] = line_->second;
            waiting.erase(own_);
            if (!waiting.empty()) {
                waiting.front()->notify();
            } else if (!has_shell) {
                all_.lines_.erase(line_);
            }
        }

        [[nodiscard]] bool is_first() const { return line_->second.waiting.begin() == own_; }

        /// Records what became of the shell, and gives the warning for that, if any.
        std::string account(bool started_anew, bool lost) {
            const bool replaced = std::exchange(line_->second.has_shell, !lost) && started_anew;
            if (lost) {
                return "the shell has ended, as by exit, exec, a signal or a failure under set -e; its directory, "
                       "variables and functions are lost; the next command "
                       "gets a new shell";
            }
            return replaced ? "the shell was lost since its last command; this one ran in a new shell" : "";
        }

    private:
        shell_lines& all_;
        std::map<std::string, line>::iterator line_;
        std::list<shared_event>::iterator own_;
    };

private:
    std::map<std::string, line> lines_;
};

} // namespace cofferdam::detail
