#include "runner/inheritance.hpp"

#include "base/failure.hpp"

namespace cofferdam {

void inherit(request::settings& settings, const request::settings& resolved_template,
             const request::settings& original_template) {
    using fields = request::settings;
    const fields defaults;
    const auto inherit_if_default = [&](auto field) {
        if (settings.*field == defaults.*field) {
            settings.*field = resolved_template.*field;
        }
    };
    const auto require_same = [&](auto field, const std::string& name) {
        if (settings.*field != defaults.*field && settings.*field != resolved_template.*field &&
            settings.*field != original_template.*field) {
            throw failure{errc::invalid_request, "the sandbox was opened with another " + name};
        }
        settings.*field = resolved_template.*field;
    };
    require_same(&fields::tenant, "tenant");
    require_same(&fields::workspace, "workspace");
    require_same(&fields::stored, "stored workspace");
    require_same(&fields::workspace_access, "access to its workspace");
    require_same(&fields::workspace_mount, "workspace_mount");
    require_same(&fields::image, "image");
    require_same(&fields::network, "network");
    require_same(&fields::memory, "memory limit");
    require_same(&fields::cpus, "cpus limit");
    require_same(&fields::pids, "pids limit");
    require_same(&fields::file_size, "file size limit");
    require_same(&fields::scratch_size, "scratch size");
    require_same(&fields::scratch_executable, "scratch_executable");
    require_same(&fields::as_built, "as_built");
    settings.writable_root = settings.writable_root && !resolved_template.as_built;
    require_same(&fields::writable_root, "writable_root");
    // Only the guest can tell whether the sandbox is root's, and so whether another user is possible.
    inherit_if_default(&fields::user);
    inherit_if_default(&fields::preload);
    inherit_if_default(&fields::cwd);
    inherit_if_default(&fields::tool);
    inherit_if_default(&fields::intent);
    inherit_if_default(&fields::workflow_state);
    inherit_if_default(&fields::termination_grace);
    inherit_if_default(&fields::output_limit);
    inherit_if_default(&fields::on_overflow);
    if (!settings.timeout_given) {
        inherit_if_default(&fields::timeout);
    }
    settings.env.insert(resolved_template.env.begin(), resolved_template.env.end());
}

} // namespace cofferdam
