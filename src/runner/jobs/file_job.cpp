#include "base/background.hpp"
#include "base/guarded_path.hpp"
#include "base/text.hpp"
#include "connection/disk_room.hpp"
#include "connection/file_protocol.hpp"
#include "runner/jobs/job.hpp"
#include "runner/jobs/small_files.hpp"
#include "runner/request_parts.hpp"

#include <set>

namespace cofferdam::detail {
namespace {

using protocol::file_verb;

/// Runs a file job on the target. A copy's other end is `host_path`, which the guest is not told.
awaitable<file_outcome> perform_file_operation(const run& current, exec_target& target, job_spec spec,
                                               std::filesystem::path host_path, result& outcome) {
    const auto& config = current.runner->config;
    const auto verb = spec.command.file.verb;
    std::vector<std::string> guarded;
    std::uint64_t room = 0;
    if (verb == file_verb::copy_in || verb == file_verb::copy_out) {
        const std::function<void()> look_at_host = [&] {
            guarded = guarded_paths_in(host_path);
            room = room_for_copy(host_path, current.settings().disk);
        };
        co_await offload(look_at_host);
    }
    if (verb == file_verb::copy_in) {
        filetree::tree_packer packer{host_path};
        packer.forbid(std::move(guarded));
        tree_sender sender{packer};
        co_return co_await run_tree_job(target.open_channel(), spec, sender, target.context(), outcome);
    }
    if (verb == file_verb::copy_out) {
        filetree::tree_unpacker unpacker{host_path, std::min(config.max_copy_bytes, room), config.max_copy_entries};
        unpacker.forbid(std::move(guarded));
        tree_receiver receiver{unpacker};
        co_return co_await run_tree_job(target.open_channel(), spec, receiver, target.context(), outcome);
    }
    co_return co_await run_file_job(target.open_channel(), spec, target.context(), outcome);
}

/// One of the files that go with a command.
struct request_file {
    request_file(file_operation::verb action, std::string path, std::filesystem::path host_path = {},
                 std::string_view bytes = {})
        : file_op(action, std::move(path)), content(bytes) {
        file_op.host_path = std::move(host_path);
    }

    file_operation file_op;
    std::string_view content;
};

job_spec make_request_file_spec(const run& current, const request_file& file) {
    const auto& config = current.runner->config;
    auto spec =
        make_file_spec(make_file_request(file.file_op, file.content, config), file.content, current.settings(), config);
    // A command's short timeout is not meant for its files.
    spec.timeout = std::max(spec.timeout, request::settings{}.timeout);
    return spec;
}

awaitable<file_outcome> transfer_request_file(run& current, exec_target& target, const request_file& file,
                                              job_spec spec) {
    result unused;
    auto done = co_await perform_file_operation(current, target, std::move(spec), file.file_op.host_path, unused);
    warn_of_skipped(current.outcome, done.report.skipped);
    co_return done;
}

awaitable<void> send_request_file(run& current, exec_target& target, const request_file& file, job_spec spec) {
    current.op->throw_if_cancelled();
    const auto done = co_await transfer_request_file(current, target, file, std::move(spec));
    if (done.error) {
        throw failure{done.error, done.report.error};
    }
}

bool can_fetch_files(const run& current) {
    const auto* command = current.command_execution.get();
    return !current.op->interrupted() && command != nullptr && command->finished() && !command->killed_container();
}

/// Collects the small files in one job, and takes their size from `room`. Whatever fails is left to a job of its own.
awaitable<void> collect_small_files(run& current, exec_target& target, std::size_t& room) {
    const auto& wanted = current.settings().files.collected;
    std::string paths;
    for (const auto& path : wanted) {
        paths.append(path).push_back('\0');
    }
    const request_file all{file_operation::verb::read, ".", {}, paths};
    auto spec = make_request_file_spec(current, all);
    spec.command.file.verb = file_verb::read_small;
    spec.command.file.limit = std::min<std::uint64_t>(spec.command.file.limit, 4UL << 20U);
    const auto done = co_await transfer_request_file(current, target, all, std::move(spec));
    const std::set<std::string_view> known(wanted.begin(), wanted.end());
    for (std::string_view rest = done.report.data; !rest.empty();) {
        std::string path;
        std::uint32_t mode = 0;
        std::string content;
        if (!protocol::take_all(rest, std::tie(path, mode, content)) || !known.contains(path)) {
            break;
        }
        room -= std::min(room, content.size());
        current.outcome.file_modes.insert_or_assign(path, std::filesystem::perms{mode & 0777U});
        current.outcome.files.insert_or_assign(std::move(path), std::move(content));
    }
}

} // namespace

awaitable<void> file_job::execute(run& current, exec_target& target) {
    current.op->throw_if_cancelled();
    const auto& settings = current.settings();
    const auto spec = make_file_spec(file_, *settings.input, settings, current.runner->config);
    auto done = co_await perform_file_operation(current, target, spec, host_path_, current.outcome);
    current.outcome.sandboxed = target.key().engine->capabilities().isolates;
    report = std::move(done.report);
    if (done.error) {
        throw failure{done.error, report.error};
    }
}

awaitable<void> send_request_files(run& current, exec_target& target) {
    if (files_go_with_command(current.settings(), target.key().spec)) {
        co_return;
    }
    const auto& transfers = current.settings().files;
    for (const auto& [source, folder] : transfers.copied_in) {
        const request_file copy{file_operation::verb::copy_in, folder, source};
        auto spec = make_request_file_spec(current, copy);
        co_await send_request_file(current, target, copy, std::move(spec));
    }
    const auto room = room_for_small_files(current.settings());
    for (auto next = transfers.written.begin(); next != transfers.written.end();) {
        const auto& [path, bytes] = *next;
        const bool is_small = room_taken_by(path, bytes) <= room;
        request_file first{file_operation::verb::write, path, "", is_small ? std::string_view{} : bytes};
        if (const auto mode = transfers.modes.find(path); mode != transfers.modes.end()) {
            first.file_op.mode = mode->second;
        }
        auto spec = make_request_file_spec(current, first);
        for (auto left = room; next != transfers.written.end() && room_taken_by(next->first, next->second) <= left;
             ++next) {
            left -= room_taken_by(next->first, next->second);
            attach_file(spec.command, transfers, next->first);
        }
        std::advance(next, is_small ? 0 : 1);
        co_await send_request_file(current, target, first, std::move(spec));
    }
}

awaitable<void> fetch_request_files(run& current, exec_target& target) {
    const auto& transfers = current.settings().files;
    const auto& config = current.runner->config;
    const auto max_collected = std::max(config.max_collect_bytes, config.max_read_bytes);
    auto room = max_collected;
    if (transfers.collected.size() > 2 && can_fetch_files(current)) {
        co_await collect_small_files(current, target, room);
    }
    std::vector<request_file> files;
    files.reserve(transfers.collected.size() + transfers.copied_out.size());
    for (const auto& path : transfers.collected) {
        if (!current.outcome.files.contains(path)) {
            files.emplace_back(file_operation::verb::read, path);
        }
    }
    for (const auto& [source, folder] : transfers.copied_out) {
        files.emplace_back(file_operation::verb::copy_out, source, folder);
    }
    for (const auto& file : files) {
        const auto& path = file.file_op.path;
        if (!can_fetch_files(current)) {
            add_warning(current.outcome, {warning_code::file_not_fetched,
                                          "the run was stopped before " + quote(path) + " could be collected", path,
                                          asio::error::operation_aborted});
            continue;
        }
        auto spec = make_request_file_spec(current, file);
        const bool total_limits = spec.command.file.limit > room;
        spec.command.file.limit = std::min<std::uint64_t>(spec.command.file.limit, room);
        auto done = co_await transfer_request_file(current, target, file, std::move(spec));
        room -= std::min(room, done.report.data.size());
        if (total_limits && done.error == boost::system::errc::file_too_large) {
            done.report.error += ", which is left of the " + std::to_string(max_collected) + " that a run may collect";
        }
        add_warning(current.outcome, {warning_code::file_not_fetched, done.report.error, path, done.error});
        if (!done.error && file.file_op.action == file_operation::verb::read) {
            current.outcome.files.insert_or_assign(path, std::move(done.report.data));
            current.outcome.file_modes.insert_or_assign(path,
                                                        done.report.info.permissions & std::filesystem::perms::all);
        }
    }
    // A run whose files the deadline has cut off must not look like a success.
    const auto was_cut_off = [](const run_warning& warning) { return warning.error == asio::error::operation_aborted; };
    if (current.op->source() == cancel_source::deadline && current.outcome.status != status::timed_out &&
        std::ranges::any_of(current.outcome.warnings, was_cut_off)) {
        current.fail({asio::error::operation_aborted, ""});
    }
}

} // namespace cofferdam::detail
