#pragma once

#include "base/async.hpp"
#include "tool/arguments.hpp"

#include <cofferdam/tools.hpp>

#include <mutex>

namespace cofferdam::tools {

using cofferdam::detail::file_operation;

/// How the name of each shell that a model has asked for begins.
inline constexpr const char* new_shell_prefix = "shell-";

/// Runs the requests of the standard tools, either each in a container of its own or in its tenant's sandbox.
///
/// Thread safety: any member function may be called from any thread.
class tool_backend {
public:
    /// Throws `std::invalid_argument` if the budget is out of range.
    tool_backend(runner& command_runner, request given_defaults, const options& tool_options);

    const request defaults;
    const request::settings& template_request = defaults.values();
    const options config;

    [[nodiscard]] const cofferdam::options& runner_options() const;
    [[nodiscard]] bool isolates() const;

    /// Returns whether a file that one call writes can be there for the next.
    [[nodiscard]] bool keeps_files() const;

    /// Returns the JSON Schema of a tool's arguments, which in a sandbox also has `shell_id`.
    [[nodiscard]] boost::json::object input_schema(boost::json::object properties, boost::json::array required) const;
    /// Returns a reader that accepts `names`, and in a sandbox also `shell_id`.
    [[nodiscard]] argument_reader read(const boost::json::object& arguments, std::vector<std::string_view> names) const;

    /// Returns the request for a call, without a command.
    [[nodiscard]] request request_for(std::string tool_name, context call, const argument_reader& arguments) const;

    struct outcome {
        error_code error;
        result run;
        file_report report; ///< Empty for a command.
    };

    /// Performs `file_op`, or runs the command of `req` if there is none.
    /// A cancellation stops the work, and the outcome is still returned.
    awaitable<outcome> perform(request req, std::optional<file_operation> file_op);

private:
    /// A tenant, and the name of its workspace.
    using sandbox_key = std::pair<std::string, std::string>;

    struct tenant_sandbox {
        std::shared_ptr<sandbox> handle;
        clock::time_point last_used;
    };

    /// Calls without a tenant may be of different people, who must not share a sandbox.
    [[nodiscard]] bool has_sandbox(const std::string& tenant) const;
    [[nodiscard]] sandbox make_sandbox(const sandbox_key& key) const;
    std::shared_ptr<sandbox> sandbox_of(const sandbox_key& key);
    /// An interpreter needs a sandbox, so a cell gets one of its own if its tenant has none.
    awaitable<void> run_in_own_sandbox(sandbox_key key, request req, outcome& done) const;
    void forget(const sandbox_key& key, const std::shared_ptr<sandbox>& ended);

    runner& runner_;
    std::mutex mutex_;
    std::map<sandbox_key, tenant_sandbox> sandboxes_;
    clock::time_point next_sweep_;
};

tool make_bash_execute(const std::shared_ptr<tool_backend>& backend);
tool make_python_execute(const std::shared_ptr<tool_backend>& backend);
std::vector<tool> make_file_tools(const std::shared_ptr<tool_backend>& backend);

} // namespace cofferdam::tools
