#pragma once

#include "service/key_file.hpp"
#include "service/transport/listener.hpp"

#include <cofferdam/options.hpp>
#include <cofferdam/sandbox.hpp>
#include <cofferdam/workspaces.hpp>

namespace cofferdam::cli {

// The program's own exit codes, which are those of `timeout` and `docker run`.
inline constexpr int exit_timed_out = 124;
inline constexpr int exit_error = 125;

/// The parsed command line.
struct invocation {
    options runner_options;
    request defaults; ///< The request of `run`, or the defaults for the requests that are read later.
    [[nodiscard]] const request::contents& settings() const { return defaults.values(); }

    bool json = false;
    bool raw_output = false;

    std::optional<std::filesystem::path> policy_file;
    std::optional<std::filesystem::path> approvals_folder;
    std::string approval_id;
    std::chrono::milliseconds valid_for = std::chrono::minutes{10};

    std::optional<std::filesystem::path> store_file;
    std::optional<std::filesystem::path> store_folders;
    workspace_options store_limits;
    std::string verb; ///< The name of the subcommand, which selects what `workspace` does.
    std::string operand;
    std::string snapshot;
    std::string new_workspace_name;

    std::size_t tool_budget = 16UL << 10U;
    std::optional<std::chrono::milliseconds> tool_timeout;
    bool persistent_shell = false;
    bool elicitation = true;
    bool python_tool = true;
    sandbox_options sandbox;
    std::size_t max_sandboxes = 32;

    std::string batch_file = "-";
    std::size_t prewarm = 0;
    std::size_t max_line = 384UL << 20U;
    std::size_t max_depth = 32;
    bool trust_requests = false;

    service::listener_options listener;
    std::filesystem::path key_file;
    std::optional<std::filesystem::path> languages_file;
    std::size_t max_body = 64UL << 20U;
    std::optional<std::size_t> cores;
    service::key_record new_key; ///< Its tenant and its bounds are in `defaults`.

    std::string base_image;
    bool data_image = false;
    std::filesystem::path archive;
    bool connect_peers = false;
    snapshot_filter snapshots; ///< The snapshots that `gc` removes.
};

// The subcommands. Each returns the exit code, or ends the process itself.
int run(const invocation& args);
int run_batch(const invocation& args);
int serve_mcp(const invocation& args);
int serve_rpc(const invocation& args);
int serve_network(const invocation& args);
int add_key(const invocation& args);
int list_keys(const invocation& args);
int revoke_key(const invocation& args);
int manage_workspace(const invocation& args);
int check_policy(const invocation& args);
int approve(const invocation& args);
int create_network(const invocation& args);
int build_image(const invocation& args);
int build_guest_image(const invocation& args);
int check_image(const invocation& args);
int pull_image(const invocation& args);
int import_image(const invocation& args);
int remove_image(const invocation& args);
int doctor(const invocation& args);
int collect_garbage(const invocation& args);

} // namespace cofferdam::cli
