#include "guest/workspace/kept_copy.hpp"

#include "filetree/scan.hpp"

#include <algorithm>
#include <array>

#include <poll.h>
#include <sys/inotify.h>
#include <sys/statvfs.h>

namespace cofferdam::guest {
namespace {

/// Each user has few instances on the whole machine, so this takes one from `nobody` and not from root.
descriptor make_inotify_instance() {
    constexpr uid_t nobody = 65534;
    if (::seteuid(nobody) != 0) {
        return {};
    }
    descriptor instance{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (::seteuid(0) != 0) {
        ::_exit(1);
    }
    return instance;
}

} // namespace

kept_copy::kept_copy(const std::string& workspace)
    : root_(open_for_reading(workspace)), events_(make_inotify_instance()) {}

kept_copy::state kept_copy::read_state(bool adds_watches) const {
    state found;
    const auto add = [&](const std::optional<struct stat>& status) {
        found.complete = found.complete && status;
        found.latest_change_ns =
            std::max(found.latest_change_ns, status ? filetree::to_nanoseconds(status->st_ctim) : 0);
        ++found.entries;
    };
    const auto watch = [&](int folder) {
        constexpr std::uint32_t changes = IN_CLOSE_WRITE | IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE;
        if (adds_watches && found.complete) {
            const auto path = "/proc/self/fd/" + std::to_string(folder);
            found.complete = ::inotify_add_watch(events_.get(), path.c_str(), changes) >= 0;
        }
    };
    add(filetree::entry_status(root_.get(), "."));
    watch(root_.get());
    const auto root = filetree::open_subfolder(root_.get(), ".");
    for (filetree::tree_walker walker{root.get()}; const auto event = walker.next();) {
        if (event == filetree::walk_event::entry) {
            const auto status = walker.status();
            add(status);
            if (status && S_ISDIR(status->st_mode)) {
                walker.enter_later();
            }
        } else if (event == filetree::walk_event::folder_entered) {
            watch(walker.folder());
        } else if (event != filetree::walk_event::folder_left) {
            found.complete = false;
        }
    }
    return found;
}

void kept_copy::seal() {
    if (std::exchange(sealed_, true)) {
        return;
    }
    state_ = read_state(true);
    for (std::array<char, 4096> events{}; ::read(events_.get(), events.data(), events.size()) > 0;) {
    }
    struct statvfs mount{};
    watched_ = state_.complete && ::fstatvfs(root_.get(), &mount) == 0 && (mount.f_flag & ST_NOATIME) != 0 &&
               filetree::wait_for_clock_to_pass(state_.latest_change_ns);
}

bool kept_copy::has_changed() const {
    pollfd events{events_.get(), POLLIN, 0};
    return is_watched() && ::poll(&events, 1, 0) != 0;
}

bool kept_copy::is_verified() const {
    return is_watched() && read_state(false) == state_ && !has_changed();
}

} // namespace cofferdam::guest
