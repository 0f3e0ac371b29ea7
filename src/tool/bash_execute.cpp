#include "tool/command_calls.hpp"
#include "tool/notes.hpp"

namespace cofferdam::tools {
namespace {

constexpr const char* bash_tool_name = "bash_execute";

awaitable<answer> execute_command(std::shared_ptr<tool_backend> backend, request req) {
    const auto asked = static_cast<const request::settings&>(req.values());
    auto done = co_await backend->perform(std::move(req), std::nullopt);
    co_return answer_for_run(*backend, std::move(done.run), asked, backend->config.budget);
}

std::string bash_description(const tool_backend& backend) {
    std::string text = "Runs a bash command ";
    text += backend.isolates() ? "in a Linux sandbox" : "on the user's own machine, with no sandbox";
    text += ", and returns its stdout, stderr and exitCode. Long output is cut in the middle. ";
    text += backend.isolates() ? describe_network(backend.template_request.network) : "";
    if (backend.config.persistent_shell) {
        return text + "The shell keeps its directory, variables, files and background processes from call to call.";
    }
    return text + "Each call has a new shell, and its processes end with it. " +
           describe_lasting_files(backend.template_request);
}

} // namespace

tool make_bash_execute(const std::shared_ptr<tool_backend>& backend) {
    const timeout_range timeouts{*backend};
    auto implementation = [backend, timeouts](const boost::json::object& properties, context call) {
        const auto arguments = backend->read(properties, {"command", "timeout_ms"});
        auto req =
            backend->request_for(bash_tool_name, std::move(call), arguments).with_script(arguments.text("command"));
        if (req.values().script->find_first_not_of(" \t\r\n") == std::string::npos) {
            throw std::invalid_argument{"The property 'command' is empty. Give a bash command, such as 'ls'."};
        }
        return execute_command(backend, std::move(req).timeout(timeouts.choose(arguments.number("timeout_ms"))));
    };
    auto schema =
        backend->input_schema({{"command", schema_property("string", "The command, or a script of several lines.")},
                               {"timeout_ms", timeouts.schema("the command is killed")}},
                              {"command"});
    tool made{bash_tool_name, bash_description(*backend), std::move(schema), std::move(implementation)};
    made.output_schema = run_answer_schema();
    made.annotations = run_annotations(*backend, "Run a command");
    return made;
}

} // namespace cofferdam::tools
