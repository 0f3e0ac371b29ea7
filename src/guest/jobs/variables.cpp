#include "guest/jobs/variables.hpp"

#include "guest/users.hpp"

#include <algorithm>
#include <cstring>

#include <strings.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

std::string_view variable_name(std::string_view variable) {
    return variable.substr(0, variable.find('='));
}

/// Whether `variable` is an empty proxy setting. The engine sets those to keep its client's proxy settings out.
bool is_blanked_proxy(const std::string& variable) {
    constexpr std::string_view suffix = "_proxy=";
    return variable.size() > suffix.size() && variable_name(variable).size() + 1 == variable.size() &&
           ::strcasecmp(&variable[variable.size() - suffix.size()], "_proxy=") == 0;
}

void add_unless_set(std::vector<std::string>& variables, const std::vector<std::string>& additions) {
    for (const auto& variable : additions) {
        if (!variable_value(variables, variable_name(variable))) {
            variables.push_back(variable);
        }
    }
}

std::vector<std::string> image_variables() {
    std::vector<std::string> variables;
    for (char** variable = environ; *variable != nullptr; ++variable) {
        if (std::strchr(*variable, '=') != nullptr && !is_blanked_proxy(*variable)) {
            variables.emplace_back(*variable);
        }
    }
    return variables;
}

} // namespace

std::optional<std::string_view> variable_value(const std::vector<std::string>& variables, std::string_view name) {
    const auto found = std::ranges::find(variables, name, variable_name);
    return found == variables.end() ? std::nullopt : std::optional{std::string_view{*found}.substr(name.size() + 1)};
}

command_variables::command_variables(const protocol::setup& setup, const std::string& shell_path)
    : thread_counts_(setup.thread_env), sets_user_name_(variable_value(setup.env, "USER").has_value()) {
    const auto own_account =
        read_account_files().value_or(account_files{}).find(std::to_string(command_ids(setup).uid));
    if (sets_user_name_ && !own_account.name.empty()) {
        common_.push_back("USER=" + own_account.name);
    }
    add_unless_set(common_, setup.env);
    add_unless_set(common_, image_variables());
    std::ranges::copy_if(setup.unbuffered_env, std::back_inserter(unbuffered_),
                         [this](const auto& variable) { return !variable_value(common_, variable_name(variable)); });
    if (setup.as_built) {
        // If the image does not set HOME, the runtime has taken it from /etc/passwd.
        home_follows_user_ = variable_value(common_, "HOME") == own_account.home;
    } else if (!shell_path.empty()) {
        // Without SHELL, bash reads the user database at every start.
        add_unless_set(common_, {"SHELL=" + shell_path});
    }
}

std::vector<std::string> command_variables::own(const protocol::command& command) const {
    auto variables = command.env;
    if (command.unbuffered) {
        add_unless_set(variables, unbuffered_);
    }
    return variables;
}

std::vector<std::string> command_variables::for_command(std::vector<std::string> own, const account* other_user) const {
    if (other_user != nullptr && sets_user_name_) {
        const auto& name = other_user->name;
        add_unless_set(own, {"USER=" + (name.empty() ? std::to_string(other_user->ids.uid) : name)});
    }
    if (other_user != nullptr && home_follows_user_) {
        add_unless_set(own, {"HOME=" + (other_user->home.empty() ? "/" : other_user->home)});
    }
    add_unless_set(own, common_);
    // The other thread counts take precedence over this one, and so would override whoever has set it.
    if (!variable_value(own, "OMP_NUM_THREADS")) {
        add_unless_set(own, thread_counts_);
    }
    return own;
}

} // namespace cofferdam::guest
