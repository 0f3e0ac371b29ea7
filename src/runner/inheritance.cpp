#include "runner/inheritance.hpp"

#include "base/failure.hpp"

namespace cofferdam {

void inherit(request::settings& settings, const request::settings& resolved_template,
             const request::settings& original_template) {
    using fields = request::settings;
    const fields defaults;
    const auto& given = settings.given;
    // Settings that were built without the setters show only by their values that they have been set.
    const auto is_own = [&](auto field, bool was_set) { return was_set || settings.*field != defaults.*field; };
    const auto inherit_unless_set = [&](auto field, bool was_set) {
        if (!is_own(field, was_set)) {
            settings.*field = resolved_template.*field;
        }
    };
    const auto require_same = [&](auto field, bool was_set, const std::string& name) {
        if (is_own(field, was_set) && settings.*field != resolved_template.*field &&
            settings.*field != original_template.*field) {
            throw failure{errc::invalid_request, "the sandbox was opened with another " + name};
        }
        settings.*field = resolved_template.*field;
    };
    require_same(&fields::tenant, false, "tenant");
    require_same(&fields::workspace, false, "workspace");
    require_same(&fields::stored, false, "stored workspace");
    require_same(&fields::workspace_access, given.workspace_access, "access to its workspace");
    require_same(&fields::workspace_mount, given.workspace_mount, "workspace_mount");
    require_same(&fields::mounts, false, "set of mounts");
    require_same(&fields::image, given.image, "image");
    require_same(&fields::network, false, "network");
    require_same(&fields::memory, given.memory, "memory limit");
    require_same(&fields::cpus, given.cpus, "cpus limit");
    require_same(&fields::pids, given.pids, "pids limit");
    require_same(&fields::file_size, given.file_size, "file size limit");
    require_same(&fields::disk, given.disk, "disk limit");
    require_same(&fields::scratch_size, given.scratch_size, "scratch size");
    require_same(&fields::scratch_executable, given.scratch_executable, "scratch_executable");
    require_same(&fields::as_built, given.as_built, "as_built");
    // `as_built` implies a writable root, so a request may ask for one though the template did not.
    if (resolved_template.as_built && settings.writable_root) {
        settings.writable_root = resolved_template.writable_root;
    }
    require_same(&fields::writable_root, given.writable_root, "writable_root");
    // Only the guest can tell whether the sandbox is root's, and so whether another user is possible.
    inherit_unless_set(&fields::user, false);
    inherit_unless_set(&fields::preload, false);
    inherit_unless_set(&fields::cwd, false);
    inherit_unless_set(&fields::tool, false);
    inherit_unless_set(&fields::intent, false);
    inherit_unless_set(&fields::workflow_state, false);
    inherit_unless_set(&fields::termination_grace, given.termination_grace);
    inherit_unless_set(&fields::output_limit, given.output_limit);
    inherit_unless_set(&fields::on_overflow, given.on_overflow);
    inherit_unless_set(&fields::merge_output, given.merge_output);
    inherit_unless_set(&fields::timeout, settings.timeout_given);
    inherit_unless_set(&fields::cpu_time, given.cpu_time);
    if (settings.shell.empty()) {
        inherit_unless_set(&fields::stack_size, given.stack_size);
    } else {
        require_same(&fields::stack_size, given.stack_size, "stack size, which its shells keep");
    }
    settings.env.insert(resolved_template.env.begin(), resolved_template.env.end());
}

} // namespace cofferdam
