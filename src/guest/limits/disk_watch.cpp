#include "guest/limits/disk_watch.hpp"

#include "filetree/change_stamp.hpp"
#include "guest/posix.hpp"
#include "guest/users.hpp"

#include <algorithm>
#include <csignal>

#include <linux/falloc.h>
#include <sys/statfs.h>

namespace cofferdam::guest {
namespace {

using namespace std::chrono_literals;
using protocol::small_write;
using protocol::watched_limit;

/// More than one CPU can write in a second.
constexpr double fastest_writing = 4.0 * (1U << 30U);
/// How far a container may get beyond its limit between two samples, and then again before it is paused for a scan.
constexpr std::uint64_t sample_slack = protocol::max_disk_overshoot / 8;
constexpr std::uint64_t scan_slack = protocol::max_disk_overshoot / 4;
constexpr std::uint64_t first_scan_after = protocol::max_disk_overshoot / 2;
/// The meter cannot read a process from its exit until it is reaped. A verdict waits this long for a reading.
constexpr auto meter_patience = 250ms;
/// File systems commonly have an inode for this many bytes.
constexpr std::uint64_t bytes_per_inode = 16UL << 10U;

std::uint64_t minus(std::uint64_t from, std::uint64_t amount) {
    return from - std::min(from, amount);
}

clock::duration time_to_write(std::uint64_t bytes) {
    const std::chrono::duration<double> time{static_cast<double>(bytes) /
                                             (fastest_writing * static_cast<double>(online_cpus()))};
    return time < 1s ? std::chrono::duration_cast<clock::duration>(time) : 1s;
}

} // namespace

disk_watch::disk_watch(environment& env, const protocol::setup& setup)
    : watched_(setup, read_all(open_for_reading("/proc/self/mountinfo"))), meter_(env) {}

void disk_watch::begin(std::uint64_t limit, bool always_counts) {
    end();
    limit_ = ceiling_ = std::min<std::uint64_t>(limit, INT64_MAX / 2);
    may_pass_ = std::ranges::any_of(watched_.folders, [this](const auto& folder) {
        return !folder.is_copy_in_memory || folder.size == 0 || folder.size > limit_;
    });
    active_ = may_pass_ || (always_counts && !watched_.folders.empty());
    if (!active_) {
        return;
    }
    timespec now{};
    static_cast<void>(::clock_gettime(CLOCK_REALTIME_COARSE, &now));
    start_ns_ = filetree::to_nanoseconds(now);
    spaces_at_start_ = spaces_ = read_spaces();
    written_at_start_ = written_before_ = meter_.now_without_processes();
    if (spare_space() < 0) {
        when_low_.emplace(spare_space(), written_before_);
    }
    schedule();
}

void disk_watch::end() {
    set_paused(false);
    scan_.reset();
    active_ = may_pass_ = false;
    grown_ = changed_ = {};
    known_ = 0;
    old_at_start_.reset();
    when_low_.reset();
    refused_ = watched_limit::none;
    next_check_ = safe_until_ = clock::time_point::max();
}

std::vector<disk_watch::space> disk_watch::read_spaces() const {
    std::vector<space> spaces;
    spaces.reserve(watched_.folders.size());
    for (const auto& folder : watched_.folders) {
        struct statfs status{};
        ::fstatfs(folder.root.get(), &status);
        const auto block = static_cast<std::uint64_t>(status.f_bsize);
        auto available = status.f_bavail * block;
        if (status.f_files != 0 && status.f_ffree < available / bytes_per_inode) {
            available = status.f_ffree * bytes_per_inode;
        }
        const bool can_fill = !folder.is_copy_in_memory && folder.size != 0;
        spaces.push_back({.used = (status.f_blocks - status.f_bfree) * block,
                          .used_inodes = status.f_files - status.f_ffree,
                          .available = can_fill ? std::min<std::uint64_t>(available, INT64_MAX) : INT64_MAX,
                          .reserve = protocol::disk_reserve(folder.size)});
    }
    return spaces;
}

void disk_watch::sample() {
    const auto earlier = std::exchange(spaces_, read_spaces());
    const auto add = [](std::uint64_t before, std::uint64_t now, std::uint64_t& grown, std::uint64_t& changed) {
        grown += minus(now, before);
        changed += minus(now, before) + minus(before, now);
    };
    // Folders on one file system count its changes more than once, which only brings a scan forward.
    for (std::size_t i = 0; i < spaces_.size(); ++i) {
        add(earlier[i].used, spaces_[i].used, grown_.bytes, changed_.bytes);
        add(earlier[i].used_inodes, spaces_[i].used_inodes, grown_.inodes, changed_.inodes);
    }
}

std::uint64_t disk_watch::most_added(changes seen, std::uint64_t enough) const {
    const auto for_entries = seen.inodes * bytes_per_entry;
    if (seen.bytes + for_entries <= enough) {
        return seen.bytes + for_entries;
    }
    // Making a file or a folder writes no byte, and still takes room.
    const auto made = meter_.busy_since(written_before_) ? for_entries : 0;
    return std::min(seen.bytes, meter_.written_since(written_before_)) + made;
}

std::uint64_t disk_watch::net_growth() const {
    std::uint64_t most = 0;
    for (std::size_t i = 0; i < spaces_.size(); ++i) {
        most = std::max(most, minus(spaces_[i].used, spaces_at_start_[i].used));
    }
    return most;
}

std::optional<std::uint64_t> disk_watch::most_own_since_start(const disk_usage& usage) const {
    // Only the container writes to its root, and the engine copies files up there without the meter's knowledge.
    if (std::ranges::any_of(watched_.folders, [](const auto& folder) { return folder.path == "/"; })) {
        return UINT64_MAX;
    }
    const auto written = meter_.written_since(written_at_start_);
    return written == UINT64_MAX ? std::nullopt : std::optional{written + (usage.entries * bytes_per_entry)};
}

std::int64_t disk_watch::spare_space() const {
    std::int64_t spare = INT64_MAX;
    for (const auto& sampled : spaces_) {
        spare =
            std::min(spare, static_cast<std::int64_t>(sampled.available) - static_cast<std::int64_t>(sampled.reserve));
    }
    return spare;
}

bool disk_watch::fills_disk() {
    const auto spare = spare_space();
    if (spare >= 0) {
        when_low_.reset();
    } else if (!when_low_ || spare > when_low_->first + small_write) {
        when_low_.emplace(spare, meter_.now());
    } else if (spare < when_low_->first - small_write) {
        // Writes can be hidden from the meter. So once half of the reserve is gone, it is enough to have been busy.
        const bool is_critical =
            spare < when_low_->first - (16 * small_write) &&
            std::ranges::any_of(spaces_, [](const auto& one) { return one.available < one.reserve / 2; });
        return (is_critical && meter_.busy_since(when_low_->second)) ||
               std::cmp_greater(meter_.written_since(when_low_->second), small_write);
    }
    return false;
}

/// The first scan cannot tell how much of an older file is new, and has to go by the file system's growth, which others
/// can falsify. So it comes early. Later scans see the difference.
std::uint64_t disk_watch::room_until_scan() const {
    const bool has_older_files =
        std::ranges::any_of(watched_.folders, [](const auto& folder) { return folder.path != "/"; });
    return old_at_start_ || !has_older_files ? minus(ceiling_, known_) : std::min(ceiling_ / 2, first_scan_after);
}

void disk_watch::begin_scan() {
    grown_before_scan_ = most_added(grown_, 0);
    only_measures_ = has_had_job_ = false;
    meter_deadline_.reset();
    grown_ = changed_ = {};
    written_before_ = meter_.now();
    scan_.emplace(watched_, start_ns_);
}

std::uint64_t disk_watch::added() {
    if (!active_) {
        return 0;
    }
    sample();
    const auto since_scan = (scan_ ? grown_before_scan_ : 0) + most_added(grown_, 0);
    return std::min(known_ + since_scan, std::max(known_, net_growth()));
}

void disk_watch::measure(bool if_worth_it) {
    if (!active_ || scan_ || !(has_had_job_ || meter_.busy_since(written_before_))) {
        return;
    }
    sample();
    const std::uint64_t negligible = if_worth_it && has_folders_on_disk() ? small_write : 0;
    const auto freed = std::min(known_, changed_.bytes - grown_.bytes);
    if (freed <= negligible && most_added(changed_, negligible) <= negligible) {
        return;
    }
    const bool is_due = may_pass_ && most_added(changed_, room_until_scan()) > room_until_scan();
    begin_scan();
    only_measures_ = !is_due;
    is_second_scan_ = false;
    schedule();
}

bool disk_watch::continue_scan(clock::time_point deadline) {
    const auto slack = minus(ceiling_ + (ceiling_ > limit_ ? 0 : scan_slack), known_ + grown_before_scan_);
    set_paused(paused_ || most_added(grown_, slack) > slack);
    const auto usage = scan_->advance(deadline);
    if (!usage) {
        return false;
    }
    sample();
    const auto grown_in_scan = most_added(grown_, 0);
    if (!old_at_start_) {
        const auto grown = std::min(grown_before_scan_ + grown_in_scan, net_growth());
        old_at_start_ = usage->old - std::min(usage->old_changed, minus(grown, usage->added));
    }
    const auto found = minus(usage->added + usage->old, *old_at_start_);
    const auto most_own = most_own_since_start(*usage);
    meter_deadline_ = meter_deadline_.value_or(clock::now() + meter_patience);
    if (!most_own && found > ceiling_ && deadline != clock::time_point::max() && clock::now() < *meter_deadline_) {
        return false;
    }
    scan_.reset();
    known_ = std::min(found, most_own.value_or(found));
    const bool passed = known_ > ceiling_;
    // What killed commands have written must not count against the next one. Holes look the same, so this holds once.
    const auto with_allowance = known_ + grown_in_scan + small_write + (ceiling_ == limit_ ? usage->pending : 0);
    ceiling_ =
        passed ? with_allowance : std::min(ceiling_, known_ <= limit_ ? limit_ : with_allowance + usage->pending);
    set_paused(false);
    return passed;
}

/// It signals again while paused, since a process can arrange for its own SIGCONT.
void disk_watch::set_paused(bool paused) {
    if (std::exchange(paused_, paused) || paused) {
        ::kill(-1, paused ? SIGSTOP : SIGCONT);
    }
}

void disk_watch::schedule() {
    if (!may_pass_ && !scan_) {
        next_check_ = safe_until_ = clock::time_point::max();
        return;
    }
    const auto now = clock::now();
    const auto room = room_until_scan();
    const auto left = minus(room, most_added(changed_, room));
    const auto spare = static_cast<std::uint64_t>(std::max<std::int64_t>(spare_space(), 0));
    safe_until_ = scan_ ? now : now + time_to_write(std::min(left, spare));
    next_check_ = scan_ ? now
                        : now + std::max<clock::duration>(
                                    time_to_write(std::min(left + (ceiling_ > limit_ ? 0 : sample_slack), spare)), 4ms);
}

watched_limit disk_watch::check() {
    if (!active_) {
        return watched_limit::none;
    }
    sample();
    auto passed = std::exchange(refused_, watched_limit::none);
    if (fills_disk()) {
        passed = watched_limit::host_disk;
        when_low_.reset();
    }
    const auto scan_is_due = [this] { return !scan_ && most_added(changed_, room_until_scan()) > room_until_scan(); };
    if (scan_is_due()) {
        begin_scan();
        is_second_scan_ = false;
    }
    const auto room = minus(ceiling_, known_ + grown_before_scan_);
    only_measures_ = only_measures_ && most_added(changed_, room) <= room;
    if (scan_ && continue_scan(clock::now() + 4ms)) {
        passed = watched_limit::disk;
    } else if (!is_second_scan_ && scan_is_due()) {
        // The scan may have passed a file before it grew, and a job that has ended meanwhile is about to be reported.
        begin_scan();
        is_second_scan_ = true;
    }
    schedule();
    return passed;
}

void disk_watch::add_rules(seccomp::filter_builder& filter, bool can_hold, const seccomp::call_secret& /*secret*/) {
    using namespace seccomp;
    constexpr action unsupported = fail_with(EOPNOTSUPP);
    filter.add(calls::fallocate,
               {argument_has_any(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)}, allow);
    filter.add(calls::fallocate, {}, can_hold ? notify_guest : unsupported, unsupported);
    // FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE do the same, and have another size on i386.
    for (const std::uint32_t request : {0x5828U, 0x582aU, 0x5839U}) {
        filter.add(calls::ioctl, {argument_is(1, 0x40300000U | request)}, unsupported);
        filter.add(calls::ioctl, {argument_is(1, 0x402c0000U | request)}, unsupported);
    }
}

std::optional<seccomp::call_answer> disk_watch::answer(const seccomp::held_call& call) {
    if (!call.is(seccomp::calls::fallocate)) {
        return std::nullopt;
    }
    auto wanted = call.argument(3);
    with_access_to(call.pid(), [&] {
        const auto file = call.path(0, seccomp::held_call::none).value_or("");
        // A file without holes needs room only beyond its end.
        if (struct stat status{}; ::stat(file.c_str(), &status) == 0 && status.st_blocks * 512 >= status.st_size) {
            wanted = minus(wanted, minus(static_cast<std::uint64_t>(status.st_size), call.argument(2)));
        }
        wanted = wanted <= INT64_MAX && watched_.hold(file) ? wanted : 0;
    });
    if (!may_pass_ || wanted == 0) {
        return seccomp::proceed;
    }
    sample();
    const auto fits = [&] { return wanted <= minus(ceiling_, known_); };
    // What does not fit may do so once a scan has seen the files that were deleted.
    if (const auto room = minus(ceiling_, known_ + wanted);
        wanted <= ceiling_ && (!fits() || scan_ || most_added(changed_, room) > room)) {
        const auto cpu_us_before = guest_cpu_us();
        begin_scan();
        refused_ = continue_scan(clock::time_point::max()) ? watched_limit::disk : refused_;
        cpu_us_for_commands_ += guest_cpu_us() - cpu_us_before;
    }
    if (!fits()) {
        refused_ = watched_limit::disk;
    } else if (std::cmp_greater(wanted, std::max(spare_space(), small_write))) {
        refused_ = watched_limit::host_disk;
    }
    next_check_ = safe_until_ = clock::now();
    if (refused_ != watched_limit::none) {
        return seccomp::call_answer{.error = ENOSPC};
    }
    // The file system shows this only later, and the next call may come first.
    meter_.add(wanted);
    changed_.bytes += wanted;
    return seccomp::proceed;
}

} // namespace cofferdam::guest
