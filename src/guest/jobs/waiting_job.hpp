#pragma once

#include "guest/jobs/launcher.hpp"

#include <functional>
#include <memory>

namespace cofferdam::guest {

/// A command that starts once all of its input has arrived, so that it can have that as a regular file.
class waiting_job {
public:
    /// Whether the command's input is small enough to be kept in the container's memory. `memory_in_use` is called only
    /// for a large one.
    static bool takes(const protocol::command& command, const std::function<std::uint64_t()>& memory_in_use);

    waiting_job(protocol::command waiting_command, std::unique_ptr<script_text> its_script);

    /// Adds to the input, and appends any credit for the host to `outgoing`.
    void add_input(std::string_view bytes, std::string& outgoing);
    /// Returns the input, open for reading only, or an invalid descriptor with errno set.
    [[nodiscard]] descriptor open_input() const;

    protocol::command command;
    std::unique_ptr<script_text> script;

private:
    descriptor file_;
    int error_ = 0;
    std::uint64_t uncredited_ = 0;
};

} // namespace cofferdam::guest
