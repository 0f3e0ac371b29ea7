#pragma once

#include "guest/posix.hpp"
#include "protocol/messages.hpp"

#include <array>

#include <sys/types.h>

namespace cofferdam::guest {

/// A script as it arrives. One that is too long for an argument moves to an anonymous file.
class script_text {
public:
    void append(std::string_view part);

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] const descriptor& file() const { return file_; }
    /// Why the script could not be stored, or 0.
    [[nodiscard]] int error() const { return error_; }

private:
    std::string text_;
    descriptor file_;
    int error_ = 0;
};

struct launched {
    pid_t pid = -1;
    /// A program that is missing or cannot be executed is no failure: it exits with 127 or 126, and says why.
    std::optional<protocol::start_failed> failure;
};

inline launched failed_to_launch(std::string reason, bool bad_cwd = false) {
    return {.failure = protocol::start_failed{bad_cwd, std::move(reason)}};
}

/// Starts commands, each in a process group of its own, over the environment that the guest had when this was made.
class launcher {
public:
    launcher();

    /// `tag` is from a `process_tracker`, or 0.
    [[nodiscard]] launched launch(const protocol::command& command, const script_text& script, std::array<int, 3> stdio,
                                  std::uint64_t tag = 0) const;

    /// Empty if the image has none.
    [[nodiscard]] std::string bash() const { return shell_.ends_with("bash") ? shell_ : ""; }

    /// Runs the shell once, doing nothing, so that the first command finds its files cached.
    void warm_up() const;

private:
    [[nodiscard]] std::vector<std::string> shell_arguments(const script_text& script) const;

    std::string shell_;
    std::vector<std::string> environment_;
};

} // namespace cofferdam::guest
