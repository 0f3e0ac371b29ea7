#include "runner/inheritance.hpp"

#include "base/failure.hpp"
#include "connection/execution.hpp"

namespace cofferdam {

void inherit(request::settings& asked, const request::settings& model, const request::settings& model_as_given) {
    using settings = request::settings;
    const settings defaults;
    const auto take = [&](auto field) {
        if (asked.*field == defaults.*field) {
            asked.*field = model.*field;
        }
    };
    const auto require = [&](auto field, const std::string& name) {
        if (asked.*field != defaults.*field && asked.*field != model.*field && asked.*field != model_as_given.*field) {
            throw failure{errc::invalid_request, "the sandbox was opened with another " + name};
        }
        asked.*field = model.*field;
    };
    require(&settings::tenant, "tenant");
    require(&settings::workspace, "workspace");
    require(&settings::stored, "stored workspace");
    require(&settings::workspace_access, "access to its workspace");
    require(&settings::workspace_mount, "workspace_mount");
    require(&settings::image, "image");
    require(&settings::network, "network");
    require(&settings::memory, "memory limit");
    require(&settings::cpus, "cpus limit");
    require(&settings::pids, "pids limit");
    require(&settings::file_size, "file size limit");
    require(&settings::scratch_size, "scratch size");
    require(&settings::scratch_executable, "scratch_executable");
    take(&settings::cwd);
    take(&settings::tool);
    take(&settings::intent);
    take(&settings::workflow_state);
    take(&settings::termination_grace);
    take(&settings::output_limit);
    take(&settings::on_overflow);
    if (!asked.timeout_given) {
        take(&settings::timeout);
    }
    asked.env.insert(model.env.begin(), model.env.end());
}

protocol::command shell_overlay(const request::settings& asked, const request::settings& model) {
    protocol::command command;
    command.shell = asked.shell;
    command.env = as_variables(asked.env);
    command.cwd = asked.cwd;
    command.shell_env = as_variables(model.env);
    command.shell_cwd = model.cwd;
    return command;
}

} // namespace cofferdam
