#pragma once

#include <cofferdam/options.hpp>
#include <cofferdam/sandbox.hpp>
#include <cofferdam/workspaces.hpp>

namespace cofferdam::cli {

// The program's own exit codes, as for `timeout` and `docker run`.
inline constexpr int exit_timed_out = 124;
inline constexpr int exit_error = 125;

/// Everything that the command line says.
struct invocation {
    options runner;
    request::settings asked;

    bool json = false;

    std::optional<std::filesystem::path> policy_file;
    std::optional<std::filesystem::path> approvals_folder;
    std::string approval_id;
    std::chrono::milliseconds valid_for = std::chrono::minutes{10};

    std::optional<std::filesystem::path> store_file;
    std::optional<std::filesystem::path> store_folders;
    workspace_options store_limits;
    std::string verb; ///< Of `workspace`.
    std::string operand;
    std::string snapshot;

    std::size_t tool_budget = 16UL << 10U;
    bool persistent_shell = false;
    sandbox_options sandbox;
    std::size_t max_sandboxes = 32;

    std::string batch_file = "-";
    std::size_t prewarm = 0;
    std::size_t max_line = 384UL << 20U;
    std::size_t max_depth = 32;

    std::string base_image;
};

// Each gives the exit code.
int run(const invocation& given);
int batch(const invocation& given);
int serve_mcp(const invocation& given);
int manage_workspace(const invocation& given);
int check_policy(const invocation& given);
int approve(const invocation& given);
int create_network(const invocation& given);
int build_image(const invocation& given);
int build_guest_image(const invocation& given);
int check_image(const invocation& given);
int doctor(const invocation& given);
int collect_garbage(const invocation& given);

} // namespace cofferdam::cli
