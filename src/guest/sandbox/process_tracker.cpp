#include "guest/sandbox/process_tracker.hpp"

#include "filetree/folder.hpp"

#include <algorithm>
#include <csignal>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

/// Returns the hard limit on file locks from the text of /proc/PID/limits.
std::optional<std::uint64_t> tag_in_limits(std::string_view limits) {
    constexpr std::string_view label = "Max file locks";
    const auto position = limits.find(label);
    if (position == std::string_view::npos) {
        return std::nullopt;
    }
    auto columns = split(limits.substr(position + label.size(), 80), ' ');
    std::erase(columns, "");
    return columns.size() < 2 ? std::nullopt : std::optional{leading_number(columns[1]).value_or(RLIM_INFINITY)};
}

} // namespace

std::vector<std::string_view> stat_fields(std::string_view stat) {
    // The format is "pid (name) state parent ...", and the name may hold anything.
    return split(stat.substr(std::min(stat.rfind(") "), stat.size())), ' ');
}

std::uint64_t peak_in_status(std::string_view status) {
    constexpr std::string_view label = "\nVmHWM:";
    const auto line = status.find(label);
    const auto digits = line == std::string::npos ? line : status.find_first_not_of(" \t", line + label.size());
    return digits == std::string::npos ? 0 : leading_number(status.substr(digits)).value_or(0) * 1024;
}

std::vector<pid_t> other_processes() {
    std::vector<pid_t> pids;
    for (const auto& entry : list_folder(open_for_reading("/proc")).value_or(std::vector<folder_entry>{})) {
        if (const auto pid = leading_number(entry.name).value_or(0); pid > 1) {
            pids.push_back(static_cast<pid_t>(pid));
        }
    }
    return pids;
}

process_tracker::process_tracker() : last_tag_(std::min<std::uint64_t>(tag_of(::getpid()).value_or(0), 1ULL << 62U)) {}

std::optional<std::uint64_t> process_tracker::tag_of(pid_t pid) const {
    rlimit limit{};
    if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0) {
        return limit.rlim_max;
    }
    // That call is only for processes of the same user, and a root command can change to any other.
    return errno == EPERM ? tag_in_limits(read_short(open_proc_file(pid, "limits"))) : std::nullopt;
}

bool process_tracker::set_tag(pid_t pid, std::uint64_t tag) {
    const rlimit limit{tag, tag};
    return ::prlimit(pid, RLIMIT_LOCKS, &limit, nullptr) == 0;
}

process_tracker::process_list process_tracker::find(std::uint64_t tag, pid_t except) const {
    const auto entries = list_folder(proc_);
    process_list found{.pids = {}, .complete = entries.has_value()};
    for (const auto& entry : entries.value_or(std::vector<folder_entry>{})) {
        const auto pid = static_cast<pid_t>(leading_number(entry.name).value_or(0));
        if (pid <= 1 || pid == except) {
            continue;
        }
        if (const auto process_tag = tag_of(pid); process_tag == tag) {
            found.pids.push_back(pid);
        } else if (!process_tag && (errno == ESRCH || errno == ENOENT)) {
            found.complete = false;
        }
    }
    return found;
}

bool process_tracker::kill(std::uint64_t tag, pid_t except) const {
    // Killed processes count against the pids limit until they are reaped, so even a fork bomb runs out.
    std::vector<pid_t> killed;
    for (int round = 0; round < 64; ++round) {
        auto found = find(tag, except);
        if (found.pids == killed) {
            return killed.empty() ? found.complete : have_ended(tag, except);
        }
        killed = std::move(found.pids);
        for (const pid_t pid : killed) {
            ::kill(pid, SIGKILL);
        }
    }
    return false;
}

bool process_tracker::have_ended(std::uint64_t tag, pid_t shell) const {
    const auto is_zombie_of_shell = [&](pid_t pid) {
        // These fields are the state, the parent and the number of threads.
        const auto stat = read_short(open_proc_file(pid, "stat"));
        const auto fields = stat_fields(stat);
        return fields.size() > 18 && fields[1] == "Z" && fields[2] == std::to_string(shell) && fields[18] == "1";
    };
    const auto found = find(tag, shell);
    if (!found.complete || found.pids.empty()) {
        return found.complete;
    }
    if (shell == 0 || !std::ranges::all_of(found.pids, is_zombie_of_shell)) {
        return false;
    }
    // One of them may have forked since the search.
    const auto again = find(tag, shell);
    return again.complete && again.pids == found.pids;
}

descriptor process_tracker::open_proc_file(pid_t pid, const char* file) const {
    return descriptor{::openat(proc_.get(), (std::to_string(pid) + '/' + file).c_str(), O_RDONLY | O_CLOEXEC)};
}

std::uint64_t process_tracker::memory_of(std::uint64_t tag, const std::function<std::uint64_t()>& of_container) const {
    struct group {
        std::uint64_t sum = 0;
        std::uint64_t largest = 0;
    };
    const auto add_up = [this](const std::vector<pid_t>& pids) {
        group sizes;
        for (const pid_t pid : pids) {
            // The format is "size resident shared ...".
            const auto text = read_short(open_proc_file(pid, "statm"));
            if (const auto fields = split(text, ' '); fields.size() > 2) {
                const auto resident = leading_number(fields[1]).value_or(0);
                const auto pages = resident - std::min(resident, leading_number(fields[2]).value_or(0));
                const auto bytes = pages * static_cast<std::uint64_t>(::getpagesize());
                sizes = {sizes.sum + bytes, std::max(sizes.largest, bytes)};
            }
        }
        return sizes;
    };
    const auto tagged = find(tag).pids;
    const auto own = add_up(tagged);
    const auto container = own.sum > own.largest ? of_container() : 0;
    if (container == 0) {
        return own.sum;
    }
    // A page that forks share is in the size of each. Finding those pages would take a walk over all of them. So what
    // the sizes have beyond the container's figure is divided by how much each side could have counted twice.
    auto rest = other_processes();
    std::erase_if(rest, [&](pid_t pid) { return std::ranges::count(tagged, pid) != 0; });
    const auto others = add_up(rest);
    const auto excess = static_cast<double>(own.sum + others.sum - std::min(own.sum + others.sum, container));
    const auto own_room = static_cast<double>(own.sum - own.largest);
    const auto shared_part = std::min(1.0, excess / (own_room + static_cast<double>(others.sum - others.largest)));
    return std::min(container, own.sum - static_cast<std::uint64_t>(own_room * shared_part));
}

std::uint64_t process_tracker::largest_peak_of(std::uint64_t tag, pid_t except) const {
    std::uint64_t peak = 0;
    for (const pid_t pid : find(tag, except).pids) {
        peak = std::max(peak, peak_in_status(read_short(open_proc_file(pid, "status"))));
    }
    return peak;
}

} // namespace cofferdam::guest
