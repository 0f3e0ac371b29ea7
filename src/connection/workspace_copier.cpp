#include "connection/workspace_copier.hpp"

#include "base/background.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

namespace cofferdam {
namespace {

using filetree::stamp_map;

constexpr std::chrono::minutes longest_errand{10};
/// The guest holds one batch's paths in memory, of which it may have little.
constexpr std::size_t paths_in_a_batch = 2000;

/// The guest scans this many times the limit on entries, so that the host can choose which ones to leave out.
constexpr std::uint64_t scan_surplus = 8;

/// Nothing has this mark.
constexpr filetree::change_stamp to_be_sent{.mode = UINT32_MAX};

/// For this thread only, and only if it is root's: any other user has no more rights than that.
void as_user(std::uint32_t uid, std::uint32_t gid, const std::function<void()>& work) {
    if (::geteuid() != 0) {
        work();
        return;
    }
    std::vector<gid_t> groups(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0)));
    groups.resize(static_cast<std::size_t>(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0)));
    // A change of user turns the process's core dumps off.
    const bool dumpable = ::prctl(PR_GET_DUMPABLE) == 1;
    // The C library's setgroups would change every thread's.
    ::syscall(SYS_setgroups, 0, nullptr);
    ::setfsgid(gid);
    ::setfsuid(uid);
    const scope_exit restore{[&] {
        ::setfsuid(0);
        ::setfsgid(::getegid());
        ::syscall(SYS_setgroups, groups.size(), groups.data());
        if (dumpable) {
            ::prctl(PR_SET_DUMPABLE, 1);
        }
    }};
    if (static_cast<std::uint32_t>(::setfsuid(uid)) != uid) {
        throw std::runtime_error{"cannot take the rights of the commands' user"};
    }
    work();
}

void update(stamp_map& known, const stamp_map& now, const path_set& paths) {
    for (const auto& path : paths) {
        if (const auto found = now.find(path); found != now.end()) {
            known[path] = found->second;
        } else {
            known.erase(path);
        }
    }
}

filetree::tree_scan marks_in(const file_outcome& done) {
    auto marks = done.error ? std::nullopt : filetree::decode_scan(done.report.data);
    if (!marks) {
        throw failure{done.error ? done.error : errc::container_lost,
                      done.error ? done.report.error : "the guest's answer is malformed"};
    }
    return *std::move(marks);
}

/// Gives a warning, or nothing. Throws if something could not be written.
std::string account_for(const std::map<std::string, int>& unchanged, const std::map<std::string, std::string>& left_out,
                        const std::vector<std::string>& skipped) {
    std::vector<std::string> kept;
    std::vector<std::string> failed;
    for (const auto& [path, reason] : left_out) {
        failed.push_back(path + " (" + reason + ')');
    }
    for (const auto& [path, error] : unchanged) {
        (error == 0 ? kept : failed)
            .push_back(error == 0 ? path : path + " (" + std::generic_category().message(error) + ')');
    }
    if (!failed.empty()) {
        throw std::runtime_error{"all did but " + one_line(join(failed))};
    }
    result warnings;
    warn_of_skipped(warnings, skipped);
    if (!kept.empty()) {
        add_warning(warnings, "the host's version is kept, since it is newer or has what the command never saw: " +
                                  one_line(join(kept)));
    }
    return warnings.warning;
}

} // namespace

workspace_copier::workspace_copier(const container_spec& spec)
    : folder_(spec.workspace.value()), uid_(spec.uid), gid_(spec.gid), read_only_(spec.workspace_read_only) {}

awaitable<void> workspace_copier::await_turn(const errand& given) {
    while (busy_) {
        watchers_.add(given.wake);
        co_await given.wake->wait();
    }
    busy_ = true;
}

awaitable<filetree::tree_scan> workspace_copier::mark_host(const errand& given) {
    filetree::tree_scan found;
    const std::function<void()> work = [&] {
        root_ = open_file(folder_.path, O_RDONLY | O_DIRECTORY);
        if (struct stat status{}; ::fstat(root_.get(), &status) != 0 || status.st_ino != folder_.inode) {
            throw std::runtime_error{"it has been replaced"};
        }
        as_user(uid_, gid_, [&] {
            filetree::scan_tree(root_, given.limits.max_copy_entries, false,
                                std::bind_front(&filetree::tree_scan::add, &found));
        });
    };
    co_await offload(work, effort::bulk);
    co_return found;
}

awaitable<file_outcome> workspace_copier::perform(const errand& given, std::string verb, std::string input,
                                                  const tree_end* end, bool quiesce_first) {
    request::settings job;
    job.argv.push_back(std::move(verb));
    job.argv.emplace_back(".");
    const auto max_entries = std::min<std::uint64_t>(given.limits.max_copy_entries, 1UL << 30U);
    job.argv.push_back(std::to_string(max_entries * scan_surplus));
    job.input = std::move(input);
    job.file_size.reset();
    job.timeout = longest_errand;
    job.output_limit = (max_entries * 2048) + (1UL << 20U);
    job.on_overflow = overflow::stop;
    result unused;
    auto& link = given.next_channel();
    if (quiesce_first) {
        link.queue(protocol::frame_type::quiesce);
    }
    co_return co_await perform_file_job(link, job, given.limits, given.wake, given.how, unused, end);
}

awaitable<void> workspace_copier::carry_in(errand given) {
    co_await await_turn(given);
    const scope_exit next{[this] { busy_ = false, watchers_.notify(); }};
    given.how.base.more = true;
    try {
        auto [now, incomplete] = co_await mark_host(given);
        if (!incomplete.empty()) {
            throw failure{errc::invalid_request,
                          incomplete.begin()->second == filetree::scan_limit::depth
                              ? "it is over 128 folders deep"
                              : "it has over " + std::to_string(given.limits.max_copy_entries) + " entries"};
        }
        in_doubt_.merge(changed_paths(on_host_, now));
        const auto& changed = in_doubt_;
        if (changed.empty()) {
            co_return;
        }
        filetree::tree_packer packer{folder_.path, root_, changed};
        const tree_end end{&packer, nullptr, [this](const auto& work) { as_user(uid_, gid_, work); }};
        const auto done = co_await perform(given, "take_changes", {}, &end);
        update(in_guest_, marks_in(done).stamps, changed);
        on_host_ = std::move(now);
        in_doubt_.clear();
    } catch (const std::exception& thrown) {
        const auto cause = failure::from(thrown, errc::start_failed);
        const bool no_room = cause.code() == boost::system::errc::no_space_on_device ||
                             cause.code() == boost::system::errc::not_enough_memory;
        const bool of_a_file = cause.code().category() == boost::system::generic_category();
        throw failure{of_a_file ? errc::start_failed : cause.code(),
                      "the workspace " + quote(folder_.path) + " was not copied to its container: " + cause.what() +
                          (no_room ? "; on Docker the copy is kept in memory, so raise the memory limit" : "")};
    }
}

awaitable<file_outcome> workspace_copier::fetch(const errand& given, bool last) {
    const auto listed = co_await perform(given, "mark_changes", {}, nullptr, last);
    const auto now = marks_in(listed);
    auto [changed, left_out] =
        plan_changes(in_guest_, now,
                     read_only_ ? copy_limits{UINT64_MAX, UINT64_MAX}
                                : copy_limits{given.limits.max_copy_entries, given.limits.max_copy_bytes});
    left_out_ = std::move(left_out);
    std::erase_if(changed, [&](const auto& path) { return in_doubt_.contains(path); });
    unchanged_.clear();
    if (read_only_) {
        for (const auto& path : std::exchange(changed, {})) {
            on_host_[path] = to_be_sent;
        }
    }
    file_outcome done;
    if (changed.empty() && !last) {
        co_return done;
    }
    path_set arrived;
    auto bytes_left = given.limits.max_copy_bytes;
    for (auto next = changed.begin(); !done.error;) {
        path_set batch;
        std::string paths;
        for (; next != changed.end() && batch.size() < paths_in_a_batch; ++next) {
            paths.append(*batch.insert(batch.end(), *next)).push_back('\0');
        }
        auto ending = given;
        ending.how.base.more = !last || next != changed.end();
        filetree::tree_unpacker unpacker{folder_.path, root_, bytes_left, paths_in_a_batch * (filetree::max_depth + 1)};
        unpacker.protect_unknown([this](const std::string& path, const struct stat& status) {
            const auto known = on_host_.find(path);
            return known != on_host_.end() && known->second == filetree::change_stamp::of(status);
        });
        const tree_end end{nullptr, &unpacker, [this](const auto& work) { as_user(uid_, gid_, work); }};
        auto skipped = std::move(done.report.skipped);
        done = co_await perform(ending, "give_changes", std::move(paths), &end);
        done.report.skipped.insert(done.report.skipped.begin(), skipped.begin(), skipped.end());
        bytes_left = unpacker.bytes_allowed();
        if (!done.error) {
            update(in_guest_, now.stamps, batch);
            unchanged_.insert(unpacker.unchanged().begin(), unpacker.unchanged().end());
        }
        arrived.merge(batch);
        if (next == changed.end()) {
            break;
        }
    }
    if (!arrived.empty()) {
        // Also after a failure: what did arrive is no change of the host's, to be sent back.
        const auto on_host = co_await mark_host(given);
        update(on_host_, on_host.stamps, arrived);
    }
    for (const auto& [path, error] : unchanged_) {
        on_host_[path] = to_be_sent;
    }
    co_return done;
}

awaitable<std::string> workspace_copier::carry_out(errand given, bool last) {
    co_await await_turn(given);
    const scope_exit next{[this] { busy_ = false, watchers_.notify(); }};
    given.how.base.more = true;
    given.how.cancelled = [] { return false; };
    try {
        // In a sandbox, a process may change a file while it travels.
        for (int tries = last ? 1 : 3; root_;) {
            auto done = co_await fetch(given, last);
            if (!done.error) {
                co_return account_for(unchanged_, left_out_, done.report.skipped);
            }
            if (--tries == 0) {
                throw std::runtime_error{done.report.error};
            }
        }
    } catch (const std::exception& thrown) {
        throw failure{errc::sync_failed,
                      "not all changes came back to the workspace " + quote(folder_.path) + ": " + thrown.what()};
    }
    co_return "";
}

} // namespace cofferdam
