// cofferdam mcp

#include "cli/mcp.hpp"

#include "cli/stdio_session.hpp"
#include "mcp/server.hpp"
#include "request/setting.hpp"

namespace cofferdam::cli {
namespace {

/// Many clients give up on a call after 60 s, which must also cover the wait for a container.
constexpr std::chrono::seconds timeout_that_clients_wait_for{55};

} // namespace

tools::registry make_tools(application& app, const invocation& args, request defaults,
                           std::optional<std::chrono::milliseconds> max_timeout) {
    tools::registry registry{app.loop()};
    tools::options config;
    config.budget = args.tool_budget;
    config.persistent_shell = args.persistent_shell;
    config.single_user = true;
    config.python = args.python_tool;
    config.sandbox = args.sandbox;
    config.max_timeout = max_timeout;
    config.offered_timeout = max_timeout.value_or(timeout_that_clients_wait_for);
    if (const auto& values = defaults.values(); max_timeout && !is_set(values, values.timeout)) {
        defaults.timeout(std::min(values.timeout, *max_timeout));
    }
    registry.add(tools::standard(app.runner(), std::move(defaults), config));
    return registry;
}

std::string instructions_for(const invocation& args) {
    std::string text =
        "Use bash_execute to run commands, and the file tools to read or change a file exactly. Commands "
        "have no terminal and no input, so pass the options that keep a program from asking questions.";
    if (args.python_tool) {
        text += " Use python_execute for calculations, data and plots.";
    }
    if (args.persistent_shell) {
        text += " Give shell_id 'new' in a conversation's first call, and the answer's shellId in each later one. The "
                "file tools do not follow the shell's directory, so give them absolute paths.";
    }
    if (args.policy_file) {
        text +=
            " A policy may refuse a call. Follow the answer's hint then, and do not look for a way round the policy.";
    }
    return text;
}

int serve_mcp(const invocation& args) {
    auto with_approvals = args;
    auto& approvals = with_approvals.runner_options.policy.approvals;
    if (args.approvals_folder) {
        approvals = std::make_shared<policy::approvals>(*std::exchange(with_approvals.approvals_folder, std::nullopt));
    } else if (args.elicitation) {
        approvals = std::make_shared<policy::approvals>();
    }
    application app{with_approvals};
    stdio_session session{app, args, std::make_unique<rpc::line_splitter>(args.max_line)};

    const auto& admission = args.runner_options.admission;
    mcp::configuration config;
    config.instructions = instructions_for(args);
    config.approvals = args.elicitation ? approvals : nullptr;
    config.max_calls = std::min<std::size_t>(admission.max_queued, SIZE_MAX / 2) +
                       std::min<std::size_t>(admission.max_running.value_or(1), SIZE_MAX / 2);
    config.backed_up = [&session] { return session.backed_up(); };
    mcp::server server{make_tools(app, args, app.defaults(), args.tool_timeout), COFFERDAM_VERSION, session.sink(),
                       std::move(config)};
    app.run(session.run(server));
}

} // namespace cofferdam::cli
