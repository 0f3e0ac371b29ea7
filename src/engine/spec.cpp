#include "engine/spec.hpp"

#include "engine/guest_files.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <linux/capability.h>

namespace cofferdam {
namespace {

/// What root needs to install packages, to change its user, and to run and stop services. It is a part of Docker's
/// default set. Without SYS_PTRACE the guest stays closed, and without NET_RAW a pod stays off the network.
constexpr auto root_capabilities = std::to_array<capability>({
    {"CHOWN", CAP_CHOWN},
    {"DAC_OVERRIDE", CAP_DAC_OVERRIDE},
    {"FOWNER", CAP_FOWNER},
    {"FSETID", CAP_FSETID},
    {"KILL", CAP_KILL},
    {"SETGID", CAP_SETGID},
    {"SETUID", CAP_SETUID},
    {"NET_BIND_SERVICE", CAP_NET_BIND_SERVICE},
    {"AUDIT_WRITE", CAP_AUDIT_WRITE}, // sshd and sudo record each login.
    {"SYS_CHROOT", CAP_SYS_CHROOT},   // apk and pacman run a package's scripts through chroot.
    {"SETFCAP", CAP_SETFCAP},         // rpm fails if it cannot set a file's capabilities.
});

/// What a guest that is root needs to give commands their folders, to start them as another user, and to end them.
constexpr auto separate_guest_capabilities = std::to_array<capability>(
    {{"CHOWN", CAP_CHOWN}, {"KILL", CAP_KILL}, {"SETGID", CAP_SETGID}, {"SETUID", CAP_SETUID}});

void choose_user(container_spec& spec, const request::settings& settings) {
    const auto& workspace = spec.workspace;
    spec.requested_user = settings.user;
    if (!settings.user.empty()) {
        const account_files every_image{"root:x:0:0\n", "root:x:0\n"};
        if (const auto guess = every_image.find(settings.user); guess.error.empty()) {
            spec.run_as(guess.ids);
        }
    } else if (settings.as_built) {
        spec.run_as({0, 0});
        spec.uses_image_user = true;
    } else if (workspace) {
        // Commands run as the workspace's owner, who can then read and delete what they write.
        spec.run_as(workspace->unprivileged_owner());
    }
    // Through a mount, another user would leave files that the owner cannot delete, and root could leave a set-user-id
    // program on the host.
    spec.workspace_copied = workspace && spec.has_chosen_user();
}

void add_scratch(container_spec& spec) {
    spec.scratch = {"/tmp", std::string{home_folder}, std::string{cache_folder}};
    if (!within("/var/tmp", spec.workspace_mount)) {
        spec.scratch.emplace_back("/var/tmp");
    }
    // On a writable root, a workspace at a path of the image is the image's own folder, with its content.
    const auto hides_workspace = [&](const auto& folder) { return within(spec.workspace_mount, folder); };
    if (!spec.workspace && (spec.hardening.read_only_root || std::ranges::any_of(spec.scratch, hides_workspace))) {
        spec.scratch.push_back(spec.workspace_mount);
    }
}

void add_variables(container_spec& spec, std::optional<double> cpus) {
    // The guest replaces the value of USER if the user has an entry in /etc/passwd.
    spec.env = {"HOME=" + std::string{home_folder}, "USER=agent"};
    // Python would keep what it prints to a pipe in a buffer, which is lost when a timeout kills it.
    spec.unbuffered_env = {"PYTHONUNBUFFERED=1"};
    if (cpus) {
        // The first is also what GNU nproc prints.
        for (const char* name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",
                                 "RAYON_NUM_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT"}) {
            spec.thread_env.push_back(name + ('=' + std::to_string(std::llround(std::ceil(*cpus)))));
        }
    }
}

} // namespace

void container_spec::run_as(user_ids ids) {
    user = std::move(ids);
    uses_image_user = false;
    hardening.non_root = guest_user().uid != 0;
    capabilities.clear();
    if (separate_guest_user) {
        capabilities.assign(separate_guest_capabilities.begin(), separate_guest_capabilities.end());
    } else if (user.uid == 0) {
        capabilities.assign(root_capabilities.begin(), root_capabilities.end());
    }
}

void container_spec::share_between_tenants() {
    command = {guest_file("guest"), "clean"};
    separate_guest_user = true;
    run_as(has_chosen_user() ? user : user_ids{default_user, default_user});
    if (workspace) {
        workspace = host_folder{};
        workspace_copied = true;
    }
}

void container_spec::adapt_to_shifted_ids() {
    // The workspace's owner means nothing in the container, and may be beyond the range of its ids.
    if (workspace && !has_chosen_user()) {
        run_as({default_user, default_user});
    }
    workspace_copied = workspace.has_value();
}

std::uint64_t container_spec::workspace_copy_size() const {
    return memory ? *memory - std::clamp<std::uint64_t>(*memory / 8, 3UL << 20U, 64UL << 20U) : 0;
}

generated_file loopback_hosts(const std::string& host_name) {
    return {"/etc/hosts",
            "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\t" + host_name + '\n'};
}

container_spec make_spec(const request::settings& settings, std::optional<host_folder> workspace) {
    container_spec spec;
    spec.image = settings.image;
    spec.command = {guest_file("guest"), "container"};
    spec.hardening.read_only_root = !settings.has_writable_root();
    spec.network = settings.network.name.value_or(spec.network);
    spec.api_bridge = settings.network.api_bridge.has_value();
    spec.proxy = !settings.network.allowed_hosts.empty();
    spec.memory = settings.memory;
    if (settings.cpus) {
        spec.nano_cpus = static_cast<std::uint64_t>(std::llround(*settings.cpus * 1e9));
    }
    spec.pids = settings.pids;
    spec.scratch_size = settings.scratch_size;
    spec.scratch_executable = settings.scratch_executable;
    spec.workspace_mount = settings.workspace_mount;
    spec.workspace_read_only = workspace && settings.workspace_access == access::read_only;
    spec.workspace = std::move(workspace);

    spec.as_built = settings.as_built;
    choose_user(spec, settings);
    if (!settings.as_built) {
        spec.working_directory = settings.workspace_mount;
        add_scratch(spec);
        add_variables(spec, settings.cpus);
    }
    return spec;
}

} // namespace cofferdam
