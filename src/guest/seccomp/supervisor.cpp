#include "guest/seccomp/supervisor.hpp"

#include "posix/paths.hpp"

#include <climits>
#include <cstring>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/utsname.h>

namespace cofferdam::guest::seccomp {
namespace {

/// A held call can proceed from Linux 5.5 on. A filter cannot be taken back, so this has to be known beforehand.
bool kernel_lets_calls_proceed() {
    utsname kernel{};
    ::uname(&kernel);
    const auto numbers = split(kernel.release, '.');
    return numbers.size() > 1 &&
           std::pair{leading_number(numbers[0]).value_or(0), leading_number(numbers[1]).value_or(0)} >=
               std::pair<std::uint64_t, std::uint64_t>{5, 5};
}

/// Replaces the start of a path that would mean the guest's own process, or the guest's descriptors.
std::string as_seen_by(const std::string& process, const std::string& path) {
    for (const auto& [own, theirs] :
         {std::pair<std::string_view, const char*>{"/proc/self", ""}, {"/proc/thread-self", ""}, {"/dev/fd", "/fd"}}) {
        if (within(path, own)) {
            return process + theirs + path.substr(own.size());
        }
    }
    return path;
}

} // namespace

std::optional<std::string> held_call::path(int descriptor_index, int path_index) const {
    const auto process = "/proc/" + std::to_string(pid());
    std::array<char, PATH_MAX + 1> text{};
    if (path_index != none && argument(path_index) != 0 &&
        ::pread(open_for_reading(process + "/mem").get(), text.data(), PATH_MAX,
                static_cast<off_t>(argument(path_index))) <= 0) {
        return std::nullopt;
    }
    const std::string given = text.data();
    if (given.starts_with('/')) {
        return as_seen_by(process, given);
    }
    const int folder = descriptor_index == none ? AT_FDCWD : static_cast<int>(argument(descriptor_index));
    return process + (folder == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(folder)) +
           (given.empty() ? "" : '/' + given);
}

int held_call::give_descriptor(const descriptor& file, bool close_on_exec) const {
    seccomp_notif_addfd request{.id = notification_.id,
                                .flags = 0,
                                .srcfd = static_cast<std::uint32_t>(file.get()),
                                .newfd = 0,
                                .newfd_flags = close_on_exec ? O_CLOEXEC : 0U};
    return ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &request);
}

bool supervisor::install(std::vector<call_handler*> handlers) {
    handlers_ = std::move(handlers);
    call_secret secret{};
    if (handlers_.empty() || ::getrandom(secret.data(), sizeof secret, 0) != sizeof secret) {
        return handlers_.empty();
    }
    const auto make_filter = [&](bool can_hold) {
        filter_builder filter;
        // A filter cannot see what these do.
        filter.deny_x32();
        filter.add(calls::io_uring_setup, {}, fail_with(ENOSYS));
        for (auto* handler : handlers_) {
            handler->add_rules(filter, can_hold, secret);
        }
        return filter.build();
    };
    if (kernel_lets_calls_proceed()) {
        listener_ = descriptor{seccomp::install(make_filter(true), SECCOMP_FILTER_FLAG_NEW_LISTENER)};
    }
    return listener_ || seccomp::install(make_filter(false)) == 0;
}

bool supervisor::can_give_descriptors() const {
    seccomp_notif_addfd for_no_call{};
    return listener_ && ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &for_no_call) != 0 && errno == ENOENT;
}

void supervisor::serve() const {
    seccomp_notif notification{};
    if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notification) != 0) {
        return;
    }
    std::optional<call_answer> answer;
    for (auto next = handlers_.begin(); next != handlers_.end() && !answer; ++next) {
        answer = (*next)->answer({listener_, notification});
    }
    const auto [error, value, proceeds] = answer.value_or(call_answer{.error = EPERM});
    seccomp_notif_resp response{.id = notification.id,
                                .val = value,
                                .error = -error,
                                .flags = proceeds ? std::uint32_t{SECCOMP_USER_NOTIF_FLAG_CONTINUE} : 0};
    ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);
}

} // namespace cofferdam::guest::seccomp
