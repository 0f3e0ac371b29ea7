#pragma once

#include "protocol/messages.hpp"

#include <optional>

namespace cofferdam::guest {

/// Returns the value of `name` in a list of NAME=value pairs.
std::optional<std::string_view> variable_value(const std::vector<std::string>& variables, std::string_view name);

/// Composes the environment of each command from the request's variables, the image's and the library's.
class command_variables {
public:
    /// The image's variables are those that the guest has now. `shell_path` is empty if the image has no shell.
    command_variables(const protocol::setup& setup, const std::string& shell_path);

    /// The variables that do not depend on the command.
    [[nodiscard]] const std::vector<std::string>& common() const { return common_; }

    /// Returns the command's own variables, and the defaults that apply only to it.
    [[nodiscard]] std::vector<std::string> own(const protocol::command& command) const;

    /// Returns the environment for a command that sets `own`. `other_user` is null if it runs as the guest's user.
    [[nodiscard]] std::vector<std::string> for_command(std::vector<std::string> own, const account* other_user) const;

private:
    std::vector<std::string> common_;
    std::vector<std::string> thread_counts_;
    std::vector<std::string> unbuffered_;
    bool sets_user_name_;
    bool home_follows_user_ = true; ///< False if the image sets HOME, and runs as built.
};

} // namespace cofferdam::guest
