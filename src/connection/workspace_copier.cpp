#include "connection/workspace_copier.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "connection/disk_room.hpp"
#include "posix/file_system_user.hpp"
#include "posix/files.hpp"
#include "posix/mapped_writes.hpp"

#include <algorithm>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam {
namespace {

/// The guest holds one batch's paths in memory, of which it may have little.
constexpr std::size_t paths_in_a_batch = 2000;

/// The guest scans this many times the limit on entries, so that the host can choose which ones to leave out.
constexpr std::uint64_t scan_surplus = 8;

using protocol::memory_per_entry;

/// The memory that the guest needs for a push.
constexpr std::uint64_t memory_for_push = 5UL << 19U;

/// No file has this mode, so the next push sends the host's version of the path.
void mark_for_push(filetree::change_stamp& on_host) {
    on_host.mode = UINT32_MAX;
}

/// The size and the time that each file had as it was sent.
using sent_files = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

/// A process may write to a file between its arrival and the scan. Its stamp must then not count as agreed, or no pull
/// would fetch what was written.
void mark_later_writes(filetree::stamp_map& in_container, const sent_files& sent) {
    for (const auto& [path, size_and_time] : sent) {
        if (const auto found = in_container.find(path);
            found != in_container.end() && std::pair{found->second.size, found->second.modified_ns} != size_and_time) {
            found->second.changed_ns = 0;
        }
    }
}

job_spec make_copy_spec(protocol::file_verb verb, const std::string& folder, const options& config) {
    const auto max_entries = std::min<std::uint64_t>(config.max_copy_entries, 1UL << 30U);
    job_spec job;
    job.command.file = {.verb = verb, .path = ".", .limit = max_entries * scan_surplus};
    job.command.cwd = folder;
    job.timeout = std::chrono::minutes{10};
    job.output_limit = (max_entries * 2048) + (1UL << 20U);
    job.on_overflow = overflow::stop;
    return job;
}

void update_stamps(filetree::stamp_map& known, const filetree::stamp_map& current, const path_set& paths) {
    for (const auto& path : paths) {
        if (const auto found = current.find(path); found != current.end()) {
            known[path] = found->second;
        } else {
            known.erase(path);
        }
    }
}

/// Returns the scan that a job has written, or throws the job's failure.
filetree::tree_scan scan_from(const file_outcome& done) {
    if (done.error) {
        throw failure{done.error, done.report.error};
    }
    auto scan = filetree::decode_scan(done.report.data);
    if (!scan) {
        throw failure{errc::container_lost, "the guest's answer is malformed"};
    }
    return *std::move(scan);
}

void require_complete(const filetree::tree_scan& scan, const options& config) {
    if (scan.incomplete.empty()) {
        return;
    }
    throw failure{errc::invalid_request, scan.incomplete.begin()->second == filetree::scan_limit::depth
                                             ? "it is over " + std::to_string(filetree::max_depth) + " folders deep"
                                             : "it has over " + std::to_string(config.max_copy_entries) + " entries"};
}

failure explain_failed_push(const failure& cause, const std::string& folder) {
    namespace system = boost::system;
    const bool no_room =
        cause.code() == system::errc::no_space_on_device || cause.code() == system::errc::not_enough_memory;
    const bool denied = cause.code() == system::errc::permission_denied;
    const bool is_errno = cause.code().category() == system::generic_category();
    return {is_errno ? errc::start_failed : cause.code(),
            "the workspace " + quote(folder) + " was not copied to its container: " + cause.what() +
                (no_room ? "; the copy is kept in memory, so raise the memory limit" : "") +
                (denied ? "; all of it must be readable by its owner, or by the user 1000 if that is root" : "")};
}

} // namespace

workspace_copier::workspace_copier(const container_spec& spec, bool in_memory)
    : folder_(spec.workspace.value()), path_in_container_(spec.as_built ? spec.workspace_mount : ""),
      uid_(spec.has_chosen_user() ? folder_.uid : folder_.unprivileged_owner().uid),
      gid_(spec.has_chosen_user() ? folder_.gid : folder_.unprivileged_owner().gid),
      read_only_(spec.workspace_read_only), memory_(in_memory ? spec.memory : std::nullopt),
      copy_size_(spec.workspace_copy_size()), is_kept_(spec.keeps_workspace()) {}

tree_transfer::step_wrapper workspace_copier::with_user_rights() const {
    return [this](const auto& step) { as_file_system_user(uid_, gid_, step); };
}

awaitable<filetree::tree_scan> workspace_copier::scan_host(const copy_context& context) {
    filetree::tree_scan scan;
    const std::function<void()> work = [&] {
        root_ = open_file(folder_.path, O_RDONLY | O_DIRECTORY);
        if (struct stat status{}; ::fstat(root_.get(), &status) != 0 || status.st_ino != folder_.inode) {
            throw std::runtime_error{"it has been replaced"};
        }
        shows_mapped_writes_ = can_expose_mapped_writes(root_);
        as_file_system_user(uid_, gid_, [&] {
            if (!filetree::open_subfolder(root_.get(), ".")) {
                throw failure{{errno, boost::system::generic_category()}, "it cannot be read"};
            }
            filetree::scan_tree(root_, context.config.max_copy_entries, false,
                                std::bind_front(&filetree::tree_scan::add, &scan), is_kept_);
        });
    };
    co_await offload(work, effort::bulk);
    co_return scan;
}

awaitable<std::vector<run_warning>> workspace_copier::push_changes(copy_context context) {
    async_lock lock{mutex_, context.for_jobs.op.strand()};
    co_await lock.acquire(context.for_jobs.op);
    std::vector<run_warning> warnings;
    try {
        auto on_host = co_await scan_host(context);
        if (processes_running_ && !read_only_ && host_stamps_ != on_host.stamps) {
            // What cannot come back is reported by the pull after the job.
            const auto report = co_await pull(context, pull_mode::keep_running);
            warnings = warnings_of(report);
            on_host = co_await scan_host(context);
        }
        require_complete(on_host, context.config);
        unconfirmed_.merge(changed_paths(host_stamps_, on_host.stamps));
        if (!unconfirmed_.empty()) {
            co_await send_changes(context, std::move(on_host.stamps));
        }
    } catch (const std::exception& thrown) {
        throw explain_failed_push(failure::from(thrown, errc::start_failed), folder_.path);
    }
    // A kept copy is pushed to only between runs, and may get no pull that would reset this.
    processes_running_ = !is_kept_;
    co_return warnings;
}

awaitable<void> workspace_copier::send_changes(const copy_context& context, filetree::stamp_map on_host) {
    auto job = make_copy_spec(protocol::file_verb::receive_changes, path_in_container_, context.config);
    if (is_kept_ && !host_stamps_.empty()) {
        // A file is replaced only once its new version is complete, and there may be no room for both.
        filetree::stamp_map arriving;
        update_stamps(arriving, on_host, unconfirmed_);
        const auto page = static_cast<std::uint64_t>(::getpagesize());
        auto both = size_of(container_stamps_, page);
        both += size_of(arriving, page);
        job.command.file.empties_first = memory_ && both.bytes + (both.entries * memory_per_entry) > copy_size_;
    }
    if (job.command.file.empties_first) {
        container_stamps_.clear();
        unconfirmed_ = changed_paths({}, on_host);
    }
    filetree::tree_packer packer{folder_.path, root_, unconfirmed_};
    sent_files sent;
    packer.before_reading([&](const std::string& path, const descriptor& file, const struct stat& status) {
        // Where mapped writes cannot be shown, only a copy that serves other tenants is worth sending each time.
        if (!serves_one_run_ && !expose_mapped_writes(file) && is_kept_) {
            mark_for_push(on_host[path]);
        }
        if (!processes_running_) {
            return false;
        }
        sent[path] = {status.st_size, filetree::modified_us(status) * 1000};
        const auto known = host_stamps_.find(path);
        return known != host_stamps_.end() && known->second.is_of(file);
    });
    tree_sender sender{packer, with_user_rights()};
    result unused;
    const auto done = co_await run_tree_job(context.open_channel(), job, sender, context.for_jobs, unused);
    auto in_container = scan_from(done).stamps;
    mark_later_writes(in_container, sent);
    update_stamps(container_stamps_, in_container, unconfirmed_);
    host_stamps_ = std::move(on_host);
    unconfirmed_.clear();
}

awaitable<std::vector<run_warning>> workspace_copier::pull_changes(copy_context context, pull_mode mode) {
    async_lock lock{mutex_, context.for_jobs.op.strand()};
    co_await lock.acquire();
    if (!root_) {
        // Nothing has been pushed, and so no job has run.
        co_return std::vector<run_warning>{};
    }
    const auto report = co_await pull(context, mode);
    if (!report.job_error.empty() || !report.failed.empty()) {
        const auto failed = describe_left_out(report.failed, report.held_back_deletions);
        throw failure{errc::sync_failed, "not all changes came back to the workspace " + quote(folder_.path) + ": " +
                                             (report.job_error.empty() ? "all did but " + failed : report.job_error)};
    }
    co_return warnings_of(report);
}

awaitable<workspace_copier::pull_report> workspace_copier::pull(const copy_context& context, pull_mode mode) {
    operation never_cancelled{context.for_jobs.op.strand()};
    copy_context uninterrupted{context.config, context.open_channel, {never_cancelled, context.for_jobs.stop}};
    uninterrupted.disk = context.disk;
    processes_running_ = mode == pull_mode::keep_running;
    pull_report report;
    try {
        for (int tries = mode == pull_mode::last ? 1 : 3; tries > 0; --tries) {
            auto earlier_conflicts = std::move(report.conflicts);
            report = co_await try_pull(uninterrupted, mode);
            report.conflicts.merge(earlier_conflicts);
            if (report.job_error.empty()) {
                break;
            }
        }
    } catch (const std::exception& thrown) {
        report.job_error = thrown.what();
    }
    co_return report;
}

std::vector<run_warning> workspace_copier::warnings_of(const pull_report& report) {
    result warnings;
    warn_of_skipped(warnings, report.special_files);
    if (!report.hard_links.empty()) {
        add_warning(warnings, warning_code::hard_links_split,
                    "these hard links have come back as separate files: " + one_line(join(report.hard_links)));
    }
    if (!report.kept_host_version.empty()) {
        add_warning(warnings, warning_code::host_version_kept,
                    "the host's version is kept, since it has what the command never saw: " +
                        one_line(join(report.kept_host_version)));
    }
    if (!report.conflicts.empty()) {
        add_warning(warnings, warning_code::workspace_conflict,
                    "the host has changed these too, so the other version of each is kept beside it: " +
                        describe_left_out(report.conflicts, false));
    }
    return std::move(warnings.warnings);
}

/// No more may come back than can be copied in again, or a run could lock its tenant out of the workspace. Sparse files
/// and hard links take more room on their way back than they did in the container.
copy_limits workspace_copier::limits_for(const copy_context& context, std::size_t entries, std::uint64_t room) const {
    if (read_only_) {
        return {UINT64_MAX, UINT64_MAX};
    }
    copy_limits limits{.entries = context.config.max_copy_entries,
                       .bytes = context.config.max_copy_bytes,
                       .block_size = static_cast<std::uint64_t>(::getpagesize())};
    if (memory_) {
        const auto usable = *memory_ - memory_for_push;
        limits.entries = std::min(limits.entries, usable / memory_per_entry);
        const auto for_entries = std::min<std::uint64_t>(entries, limits.entries) * memory_per_entry;
        limits.total_bytes = std::min(copy_size_, usable - for_entries);
    }
    if (room < limits.total_bytes) {
        auto most = size_of(container_stamps_, limits.block_size);
        most += {0, room};
        limits.total_bytes = std::min(limits.total_bytes, most.bytes);
    }
    return limits;
}

awaitable<workspace_copier::pull_report> workspace_copier::try_pull(const copy_context& context, pull_mode mode) {
    const auto& config = context.config;
    auto& link = context.open_channel();
    if (mode == pull_mode::last) {
        link.queue(protocol::frame_type::quiesce);
    }
    const auto job = make_copy_spec(protocol::file_verb::scan, path_in_container_, config);
    result unused;
    const auto scanned = co_await run_file_job(link, job, context.for_jobs, unused);
    const auto in_container = scan_from(scanned);

    std::uint64_t room = UINT64_MAX;
    if (in_container.stamps != container_stamps_) {
        const std::function<void()> measure = [&] { room = room_for_copy(folder_.path, context.disk); };
        co_await offload(measure);
    }
    auto plan = plan_changes(container_stamps_, in_container, limits_for(context, in_container.stamps.size(), room));
    for (auto* paths : {&plan.to_fetch, &plan.to_delete}) {
        std::erase_if(*paths, [this](const auto& path) { return unconfirmed_.contains(path); });
    }
    pull_report report;
    report.failed = plan.left_out;
    report.held_back_deletions = plan.held_back_deletions && !read_only_;
    if (read_only_) {
        plan.to_fetch.merge(plan.to_delete);
        for (const auto& path : plan.to_fetch) {
            mark_for_push(host_stamps_[path]);
            report.failed.emplace(path, "the workspace is read-only");
        }
    } else if (!plan.to_fetch.empty() || !plan.to_delete.empty()) {
        co_await apply(context, plan, in_container.stamps, report);
    }
    co_return report;
}

awaitable<void> workspace_copier::apply(const copy_context& context, const change_plan& plan,
                                        const filetree::stamp_map& in_container, pull_report& report) {
    report.bytes_left = context.config.max_copy_bytes;
    report.hard_links = hard_links_among(plan.to_fetch, in_container);
    co_await fetch(context, plan.to_fetch, in_container, report);
    // Deletions come last, and only if all else has arrived. A moved file then always exists under one of its names.
    const bool all_written =
        std::ranges::all_of(report.not_applied, [](const auto& entry) { return entry.second == 0; });
    const bool deletes = all_written && report.job_error.empty();
    if (deletes) {
        co_await fetch(context, plan.to_delete, in_container, report);
    }
    report.held_back_deletions = report.held_back_deletions || (!deletes && !plan.to_delete.empty());

    // What has arrived, even from a batch that failed, must not pass for a change of the host's and be pushed back.
    filetree::tree_scan on_host;
    if (!serves_one_run_) {
        on_host = co_await scan_host(context);
    }
    auto arrived = plan.to_fetch;
    std::erase_if(arrived, [&](const auto& path) { return report.not_applied.contains(path); });
    update_stamps(host_stamps_, on_host.stamps, arrived);
    if (deletes) {
        update_stamps(host_stamps_, on_host.stamps, plan.to_delete);
    } else if (!all_written) {
        // The next push replaces what could not be written, so it must also restore what was deleted.
        update_stamps(container_stamps_, in_container, plan.to_delete);
        for (const auto& path : plan.to_delete) {
            mark_for_push(host_stamps_[path]);
        }
    }
    for (const auto& [path, error] : report.not_applied) {
        mark_for_push(host_stamps_[path]);
        if (error != 0) {
            report.failed.emplace(path, std::generic_category().message(error));
        } else if (!report.conflicts.contains(path)) {
            report.kept_host_version.push_back(path);
        }
    }
}

awaitable<void> workspace_copier::fetch(const copy_context& context, const path_set& paths,
                                        const filetree::stamp_map& in_container, pull_report& report) {
    const auto container_has_seen = [&](const std::string& path, const struct stat& status) {
        const auto known = host_stamps_.find(path);
        if (known == host_stamps_.end()) {
            return false;
        }
        auto stamp = filetree::change_stamp::of(status);
        // Replacing or deleting one name of a file moves the change time of its other names.
        if (report.linked_inodes.contains(status.st_ino)) {
            stamp.changed_ns = known->second.changed_ns;
        }
        if (known->second == stamp && status.st_nlink > 1 && !S_ISDIR(status.st_mode)) {
            report.linked_inodes.insert(status.st_ino);
        }
        return known->second == stamp;
    };

    for (auto next = paths.begin(); next != paths.end();) {
        path_set batch;
        std::string path_list;
        for (; next != paths.end() && batch.size() < paths_in_a_batch; ++next) {
            path_list.append(*batch.insert(batch.end(), *next)).push_back('\0');
        }
        auto job = make_copy_spec(protocol::file_verb::send_changes, path_in_container_, context.config);
        job.input = path_list;
        // Each path comes with the folders above it.
        filetree::tree_unpacker unpacker{folder_.path, root_, report.bytes_left,
                                         batch.size() * (filetree::max_depth + 1)};
        unpacker.protect_unknown(container_has_seen, report.conflict_tag);
        tree_receiver receiver{unpacker, with_user_rights()};
        result unused;
        const auto done = co_await run_tree_job(context.open_channel(), job, receiver, context.for_jobs, unused);

        report.bytes_left = unpacker.bytes_allowed();
        report.conflicts.insert(unpacker.conflicts().begin(), unpacker.conflicts().end());
        if (done.error) {
            report.job_error = done.report.error;
        } else {
            update_stamps(container_stamps_, in_container, batch);
            report.not_applied.insert(unpacker.not_applied().begin(), unpacker.not_applied().end());
            report.special_files.insert(report.special_files.end(), done.report.skipped.begin(),
                                        done.report.skipped.end());
        }
    }
}

} // namespace cofferdam
