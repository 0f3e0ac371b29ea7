#include "connection/container_starter.hpp"

#include "base/text.hpp"
#include "connection/workspace_copier.hpp"
#include "engine/direct_channel.hpp"
#include "engine/limits.hpp"

#include <algorithm>

namespace cofferdam {
namespace {

/// How many attempts in a row must fail to mount the channel's socket before a start does without mounts. A single
/// failure may be a passing one.
constexpr int max_channel_failures = 2;

/// Besides the channel, one attempt each may find the workspace out of the engine's sight, the guest missing, the plan
/// out of date, and the need for a plan. The last one succeeds.
constexpr int max_start_attempts = max_channel_failures + 5;

void add_scratch_folders(container_spec& spec, const std::set<std::string>& folders) {
    for (const auto& folder : folders) {
        if (std::ranges::count(spec.scratch, folder) == 0 &&
            !(spec.workspace && within(folder, spec.workspace_mount))) {
            spec.scratch.push_back(folder);
        }
    }
}

bool can_mount_generated_files(const container_spec& spec) {
    return !spec.channel_socket.empty() && !spec.host_files_need_labels;
}

/// Puts the generated files where the engine can mount them, and leaves out those that cannot be written.
void write_generated_files(container_spec& spec, const channel_listener& listener) {
    for (auto& file : spec.files) {
        file.host_path = listener.add_file(file.path.substr(file.path.rfind('/') + 1), file.content);
    }
    std::erase_if(spec.files, [](const auto& file) { return file.host_path.empty(); });
}

/// Throws unless each of `spec.mounts` is the folder that was asked for, with nothing writable in it.
void require_read_only_mounts(const container_spec& spec, const protocol::hello& hello, bool same_kernel) {
    std::size_t index = 0;
    for (const auto& [path, folder] : spec.mounts) {
        const bool same_folder =
            index < hello.mount_inodes.size() && hello.mount_inodes[index] == std::to_string(folder.inode);
        ++index;
        if (same_kernel && !same_folder) {
            throw failure{errc::limit_unenforceable, "the engine has another folder at " + quote(folder.path)};
        }
        for (const auto& stray : hello.stray_mounts) {
            if (within(stray, path)) {
                throw failure{errc::limit_unenforceable, "the engine cannot make the whole mount read-only: " +
                                                             quote(stray) + " is a mount point"};
            }
        }
    }
}

/// Throws if the guest has found something that no further attempt would change.
void require_usable_guest(const protocol::hello& hello) {
    if (!hello.problem.empty()) {
        throw failure{errc::start_failed, "the guest cannot serve: " + one_line(hello.problem)};
    }
    if (!hello.gaps.empty()) {
        throw failure{errc::limit_unenforceable,
                      "on this node the guest cannot close the gap " + one_line(join(hello.gaps)) +
                          "; to run all the same, accept it by that name, as with --accept-gap"};
    }
}

} // namespace

/// What the attempts of one start share.
struct container_starter::start_state {
    start_request req;
    clock::time_point deadline;
    bool copy_workspace = false; ///< Whether the workspace is copied even if the engine can mount the host's files.
    bool try_mounts = false;
    int channel_failures = 0;
    std::optional<image_plan> plan; ///< From the cache or an earlier attempt. Reset as soon as it is in doubt.
    failure last_error{errc::start_failed,
                       "the container did not start: its mounts are not the ones that were asked for"};
};

protocol::setup make_guest_setup(const container_spec& spec, bool isolated) {
    protocol::setup setup;
    if (isolated) {
        setup.workspace = spec.workspace || spec.hardening.read_only_root ? spec.workspace_mount : "";
        setup.user = spec.requested_user;
        setup.separate_user = spec.separate_guest_user;
        setup.command_user = spec.user;
        setup.warm_python = spec.python.has_value();
        setup.python = spec.python.value_or(protocol::python_setup{});
        setup.keeps_workspace = spec.keeps_workspace();
        setup.as_built = spec.as_built;
        setup.env = spec.env;
        setup.thread_env = spec.thread_env;
        setup.unbuffered_env = spec.unbuffered_env;
        setup.workspace_on_host = spec.workspace && !spec.workspace_copied && !spec.workspace_read_only;
        setup.workspace_is_read_only_copy = spec.workspace_copied && spec.workspace_read_only;
        for (const auto& granted : spec.capabilities) {
            setup.granted_capabilities |= std::uint64_t{1} << granted.number;
        }
        setup.expect_non_root = spec.hardening.non_root;
        setup.expect_no_capabilities = true;
        setup.expect_no_new_privileges = spec.hardening.no_new_privileges;
        setup.expect_read_only_root = spec.hardening.read_only_root;
    } else if (spec.workspace) {
        setup.workspace = spec.workspace->path;
    }
    setup.workspace_writable = spec.workspace && (spec.workspace_copied || !spec.workspace_read_only);
    setup.scratch = spec.scratch;
    for (const auto& [path, folder] : spec.mounts) {
        setup.read_only_mounts.push_back(path);
    }
    setup.api_bridge = spec.api_bridge;
    setup.proxy = spec.proxy;
    return setup;
}

container_starter::container_starter(executor strand, const options& config)
    : strand_(std::move(strand)), start_timeout_(config.start_timeout), stop_timeout_(config.stop_timeout),
      lifetime_(config.pool.lifetime), max_connections_(config.network.max_connections),
      direct_channel_(config.direct_channel), copy_workspaces_(config.copy_workspaces) {}

awaitable<std::shared_ptr<guest_connection>> container_starter::start(start_request req) {
    start_state state;
    state.deadline = after(start_timeout_);
    state.copy_workspace = req.spec.workspace_copied || copy_workspaces_;
    const bool needs_mounts =
        (direct_channel_ && !req.spec.host_files_need_labels) || (req.spec.workspace && !state.copy_workspace);
    state.try_mounts = !req.spec.mounts.empty() || (needs_mounts && req.engine->capabilities().mounts_local_paths &&
                                                    mount_backoff_.claim_attempt(clock::now()));
    state.plan = plans_.find(req.spec);
    bool trusts_cache = state.plan.has_value();
    state.req = std::move(req);

    for (int attempt = 0; attempt < max_start_attempts; ++attempt) {
        try {
            auto connection = co_await attempt_start(state);
            if (connection) {
                co_return connection;
            }
        } catch (const failure& error) {
            if (error.code() != errc::start_failed || !std::exchange(trusts_cache, false)) {
                throw;
            }
            // The plan may be the cause: a rebuilt image can have a file where it had a volume.
            forget_plan(state);
            state.last_error = error;
        }
    }
    throw failure{state.last_error};
}

awaitable<std::shared_ptr<guest_connection>> container_starter::attempt_start(start_state& state) {
    std::optional<channel_listener> listener;
    const auto spec = plan_attempt(state, listener);
    const auto attempted_at = clock::now();
    const auto started = co_await start_container(state, spec);
    const auto connection = std::make_shared<guest_connection>(strand_, started, stop_timeout_);
    connection->set_start_began(attempted_at);
    std::optional<protocol::hello> hello;
    try {
        auto setup = make_setup(state.req, spec);
        started->add_to_setup(setup);
        connection->queue(std::move(setup));
        const auto answer = co_await connection->receive(protocol::frame_type::hello, state.deadline);
        if (!answer && clock::now() >= state.deadline) {
            throw timeout_failure();
        }
        hello = answer ? protocol::decode<protocol::hello>(*answer) : std::nullopt;
        if (hello) {
            if (listener && hello->on_channel) {
                connection->replace_stream(
                    [&](std::shared_ptr<container> relayed) { return listener->accept(strand_, std::move(relayed)); });
            }
            require_usable_guest(*hello);
        }
        bool usable = hello && check_mounts(state, spec, *hello);
        if (usable) {
            usable = co_await check_image(state, *started, spec, *hello);
        }
        if (usable) {
            connection->set_warnings(check_limits(*state.req.engine, *started, spec, *hello));
            connection->has_saved_home = hello->has_saved_home;
            if (spec.workspace_copied && !spec.workspace_per_run()) {
                connection->set_copier(
                    std::make_shared<workspace_copier>(spec, !state.req.engine->capabilities().keeps_copies_on_disk));
            }
            co_return connection;
        }
    } catch (...) {
        state.req.discard(connection);
        throw;
    }

    const auto exit = co_await connection->close();
    if (!exit.gone || exit.may_reappear) {
        state.req.discard(connection);
    }
    if (!hello) {
        const auto reason = co_await state.req.engine->on_failed_start(spec, exit.message, attempted_at);
        recover(state, reason);
    }
    co_return nullptr;
}

container_spec container_starter::plan_attempt(const start_state& state,
                                               std::optional<channel_listener>& listener) const {
    auto spec = state.req.spec;
    if (state.plan) {
        add_scratch_folders(spec, state.plan->volumes);
    }
    spec.workspace_copied =
        spec.workspace && state.req.engine->capabilities().isolates && (state.copy_workspace || !state.try_mounts);
    // A mounted workspace comes with the socket even if the direct channel is off. The engine may be on another
    // machine, with another folder at the workspace's path. The socket's random path is missing there, so nothing gets
    // mounted.
    const bool mounts_workspace = spec.workspace && !spec.workspace_copied;
    if (!spec.mounts.empty() && !state.try_mounts) {
        throw failure{errc::limit_unenforceable, "the engine cannot mount this machine's folders; use copy_in"};
    }
    spec.channel_socket = state.try_mounts && (direct_channel_ || mounts_workspace || !spec.mounts.empty())
                              ? listener.emplace().path()
                              : "";

    // Resolvers take a name of only digits for an address, and do not look it up.
    spec.host_name = 'c' + random_name(11);
    if (state.plan && state.plan->user) {
        spec.run_as(state.plan->user->ids);
        spec.files = can_add_files(state, spec) ? state.plan->user->files : spec.files;
    }
    if (can_mount_generated_files(spec)) {
        // With this file, the engine need not set up a network. On a writable root, commands may want to edit it.
        if (spec.network == "none" && spec.hardening.read_only_root) {
            spec.files.push_back(loopback_hosts(spec.host_name));
        }
        write_generated_files(spec, *listener);
    }
    return spec;
}

bool container_starter::can_add_files(const start_state& state, const container_spec& spec) {
    return can_mount_generated_files(spec) || state.req.engine->capabilities().delivers_generated_files;
}

protocol::setup container_starter::make_setup(const start_request& req, const container_spec& spec) const {
    auto setup = make_guest_setup(spec, req.engine->capabilities().isolates);
    setup.direct_channel_path = direct_channel_ && !spec.channel_socket.empty() ? channel_mount : "";
    setup.max_connections = max_connections_;
    setup.warm_up = req.warm_up;
    // This is a backstop: the pool removes the container well before.
    setup.lifetime_ms = static_cast<std::uint64_t>((lifetime_ + std::chrono::minutes{1}).count());
    return setup;
}

awaitable<std::shared_ptr<container>> container_starter::start_container(const start_state& state,
                                                                         container_spec spec) const {
    try {
        co_return co_await state.req.engine->start(std::move(spec), state.deadline);
    } catch (const std::exception& thrown) {
        if (clock::now() < state.deadline || failure::from(thrown, errc::start_failed).code() != errc::start_failed) {
            throw;
        }
        throw timeout_failure();
    }
}

void container_starter::recover(start_state& state, const start_failure& reason) {
    state.last_error = reason.error;
    if (reason.fault == start_fault::channel_not_mountable) {
        state.try_mounts = ++state.channel_failures < max_channel_failures;
    } else if (reason.fault == start_fault::workspace_not_found) {
        state.copy_workspace = true;
    } else if (reason.fault == start_fault::other) {
        throw failure{reason.error};
    }
}

bool container_starter::check_mounts(start_state& state, const container_spec& spec, const protocol::hello& hello) {
    if (!spec.channel_socket.empty()) {
        state.channel_failures = 0;
        mount_backoff_.record_success();
    } else if (state.channel_failures >= max_channel_failures) {
        // Only a container that starts without the socket proves that the socket was the cause.
        mount_backoff_.record_failure(clock::now());
    }
    // Inode numbers mean the same only under one kernel. Under another, the socket shows that the files are shared.
    const bool same_kernel = shares_kernel(hello);
    require_read_only_mounts(spec, hello, same_kernel);
    if (!spec.workspace) {
        return true;
    }
    const bool same_folder =
        same_kernel ? hello.workspace_inode == spec.workspace->inode : !spec.channel_socket.empty();
    if (state.req.engine->capabilities().isolates && !spec.workspace_copied && !same_folder) {
        state.copy_workspace = true;
        return false;
    }
    for (const auto& path : hello.stray_mounts) {
        if (within(path, spec.workspace_mount)) {
            throw failure{errc::limit_unenforceable,
                          "the engine cannot make the whole workspace read-only: " + quote(path) + " is a mount point"};
        }
    }
    return true;
}

bool container_starter::shares_kernel(const protocol::hello& hello) const {
    return !boot_id_.empty() && hello.boot_id.starts_with(boot_id_);
}

std::vector<run_warning> container_starter::check_limits(const engine& owner, container& started,
                                                         const container_spec& spec,
                                                         const protocol::hello& hello) const {
    auto warnings = started.take_warnings(hello);
    const bool visible = owner.shows_limits(spec, shares_kernel(hello));
    if (visible) {
        require_applied(spec, hello.missing);
    }
    if (spec.memory && (!spec.limits_swap || (visible && hello.missing.swap))) {
        warnings.push_back(unlimited_swap_warning());
    }
    return warnings;
}

awaitable<bool> container_starter::check_image(start_state& state, container& started, const container_spec& spec,
                                               const protocol::hello& hello) {
    if (state.plan) {
        // The container is asked, and not the tag, because the tag may be rebuilt at any moment.
        const auto image_id = co_await started.image_id(state.deadline);
        if (image_id != state.plan->image_id) {
            forget_plan(state);
            co_return false;
        }
    }
    auto user = state.plan && state.plan->user ? std::nullopt : plan_user(spec, hello, can_add_files(state, spec));
    if (!user && hello.stray_mounts.empty()) {
        co_return true;
    }
    if (!state.plan) {
        state.plan.emplace();
        state.plan->image_id = co_await started.image_id(state.deadline);
    }
    state.plan->volumes.insert(hello.stray_mounts.begin(), hello.stray_mounts.end());
    if (user) {
        state.plan->user = std::move(user);
    }
    plans_.store(state.req.spec, *state.plan);
    co_return false;
}

void container_starter::forget_plan(start_state& state) {
    state.plan.reset();
    plans_.store(state.req.spec, {});
}

failure container_starter::timeout_failure() const {
    return {errc::start_timeout, "the container did not start within " + to_text(start_timeout_)};
}

} // namespace cofferdam
