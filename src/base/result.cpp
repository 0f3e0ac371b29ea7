#include <cofferdam/result.hpp>
#include <cofferdam/usage.hpp>

#include <algorithm>
#include <array>

namespace cofferdam {
namespace {

std::string_view name_at(const auto& names, auto enumerator, std::string_view otherwise = "unknown") {
    const auto index = static_cast<std::size_t>(enumerator);
    return index < names.size() ? names[index] : otherwise;
}

} // namespace

bool result::succeeded() const noexcept {
    const auto is_loss = [](const run_warning& warned) {
        return warned.code == warning_code::workspace_changes_lost ||
               (warned.code == warning_code::file_not_fetched &&
                warned.error != boost::system::errc::no_such_file_or_directory);
    };
    return status == cofferdam::status::exited && exit_code == 0 && !limit_hit && error.empty() &&
           std::ranges::none_of(warnings, is_loss);
}

std::string_view to_string(status value) noexcept {
    constexpr std::array names{"exited",    "signaled", "timed_out",        "out_of_memory",
                               "cancelled", "blocked",  "approval_required"};
    return name_at(names, value, "error");
}

std::string_view to_string(limit_kind value) noexcept {
    constexpr std::array names{"wall_time", "cpu_time", "deadline", "memory", "output", "file_size", "pids", "disk"};
    return name_at(names, value);
}

std::string_view to_string(warning_code code) noexcept {
    constexpr std::array names{"unsandboxed",         "workspace_not_writable",
                               "workspace_check_out", "workspace_changes_lost",
                               "host_version_kept",   "files_skipped",
                               "file_not_fetched",    "output_limit",
                               "output_unread",       "pids_limit",
                               "report_missing",      "shell_ended",
                               "shell_replaced",      "sandbox_destroyed",
                               "audit_failed",        "swap_unlimited",
                               "oom_ends_container",  "image_platform",
                               "no_host_address",     "hard_links_split",
                               "workspace_conflict",  "disk_limit",
                               "scratch_full",        "input_not_approved",
                               "background_killed",   "preload_failed",
                               "interpreter_ended",   "interpreter_replaced",
                               "outputs_cut"};
    return name_at(names, code);
}

std::string_view to_string(sandbox_end cause) noexcept {
    constexpr std::array names{"closed", "shutdown", "idle", "lifetime", "cpu_budget", "lost", "not_opened"};
    return name_at(names, cause);
}

} // namespace cofferdam
