#include "guest/workspace/read_only_guard.hpp"

#include "guest/users.hpp"

#include <algorithm>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {
namespace {

/// What a call does to the path that it names.
enum class effect : std::uint8_t {
    changes,  ///< It changes the file that the path leads to.
    unlinks,  ///< It changes or removes the entry itself, even if that is a link.
    creates,  ///< It makes an entry where there is none.
    replaces, ///< It makes an entry, in place of any other.
    opens,    ///< It changes the file, or makes it.
};

/// A call that writes, with the positions of its arguments. One that names two paths is listed twice.
struct writing_call {
    std::uint32_t number;
    int descriptor;
    int path;
    effect does;
    int open_flags = -1;
};

constexpr std::uint32_t not_on_arm64(std::uint32_t on_x86_64) {
    return seccomp::before_arm64(on_x86_64, seccomp::no_call).native;
}

constexpr auto writing_calls = std::to_array<writing_call>({
    {SYS_openat, 0, 1, effect::opens, 2},
    {SYS_mkdirat, 0, 1, effect::creates},
    {SYS_mknodat, 0, 1, effect::creates},
    {SYS_symlinkat, 1, 2, effect::creates},
    {SYS_linkat, 2, 3, effect::creates},
    {SYS_unlinkat, 0, 1, effect::unlinks},
    {SYS_renameat, 0, 1, effect::unlinks},
    {SYS_renameat, 2, 3, effect::replaces},
    {SYS_renameat2, 0, 1, effect::unlinks},
    {SYS_renameat2, 2, 3, effect::replaces},
    {SYS_truncate, -1, 0, effect::changes},
    {SYS_fchmod, 0, -1, effect::changes},
    {SYS_fchmodat, 0, 1, effect::changes},
    {SYS_fchown, 0, -1, effect::changes},
    {SYS_fchownat, 0, 1, effect::unlinks},
    {SYS_utimensat, 0, 1, effect::unlinks},
    {SYS_setxattr, -1, 0, effect::changes},
    {SYS_fsetxattr, 0, -1, effect::changes},
    {seccomp::calls::fchmodat2.native, 0, 1, effect::unlinks},
    {not_on_arm64(2), -1, 0, effect::opens, 1},  // open
    {not_on_arm64(82), -1, 0, effect::unlinks},  // rename
    {not_on_arm64(82), -1, 1, effect::replaces}, // rename
    {not_on_arm64(83), -1, 0, effect::creates},  // mkdir
    {not_on_arm64(84), -1, 0, effect::unlinks},  // rmdir
    {not_on_arm64(85), -1, 0, effect::opens},    // creat
    {not_on_arm64(86), -1, 1, effect::creates},  // link
    {not_on_arm64(87), -1, 0, effect::unlinks},  // unlink
    {not_on_arm64(88), -1, 1, effect::creates},  // symlink
    {not_on_arm64(90), -1, 0, effect::changes},  // chmod
    {not_on_arm64(92), -1, 0, effect::changes},  // chown
    {not_on_arm64(94), -1, 0, effect::unlinks},  // lchown
    {not_on_arm64(133), -1, 0, effect::creates}, // mknod
});

constexpr std::uint32_t writing_flags = O_WRONLY | O_RDWR | O_TRUNC;

std::optional<dev_t> device_of(const std::string& path, bool follows_link) {
    struct stat status{};
    const bool exists = ::fstatat(AT_FDCWD, path.c_str(), &status, follows_link ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
    return exists ? std::optional{status.st_dev} : std::nullopt;
}

std::string folder_above(const std::string& path) {
    const auto slash = path.rfind('/', path.find_last_not_of('/'));
    return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

/// Returns the device that the call would write to, or nothing if it writes nothing or fails for another reason.
std::optional<dev_t> device_written_by(const seccomp::held_call& call, const writing_call& row) {
    const auto path = call.path(row.descriptor, row.path);
    if (!path) {
        return std::nullopt;
    }
    const bool names_descriptor = row.does == effect::unlinks && path == call.path(row.descriptor, -1);
    const auto existing =
        device_of(*path, row.does == effect::changes || row.does == effect::opens || names_descriptor);
    const auto flags = row.open_flags < 0 ? O_CREAT | O_WRONLY : call.argument(row.open_flags);
    if (existing) {
        return row.does == effect::creates || (flags & writing_flags) == 0 ? std::nullopt : existing;
    }
    const bool makes_entry = row.does != effect::changes && row.does != effect::unlinks && (flags & O_CREAT) != 0;
    return makes_entry ? device_of(folder_above(*path), true) : std::nullopt;
}

} // namespace

read_only_guard::read_only_guard(const std::string& workspace) : device_(device_of(workspace, true).value_or(0)) {}

void read_only_guard::add_rules(seccomp::filter_builder& filter, bool can_hold,
                                const seccomp::call_secret& /*secret*/) {
    using namespace seccomp;
    if (!can_hold) {
        return;
    }
    filter.allow_own_code();
    filter.add(calls::openat2, {}, fail_with(ENOSYS));
    for (const auto& row : writing_calls) {
        if (row.open_flags < 0) {
            filter.add({row.number, no_call}, {}, notify_guest);
        } else {
            filter.add({row.number, no_call},
                       {argument_has_any(static_cast<std::uint32_t>(row.open_flags), writing_flags | O_CREAT)},
                       notify_guest);
        }
    }
}

std::optional<seccomp::call_answer> read_only_guard::answer(const seccomp::held_call& call) {
    std::optional<seccomp::call_answer> found;
    with_access_to(call.pid(), [&] {
        for (const auto& row : writing_calls) {
            if (call.is({row.number, seccomp::no_call}) && (!found || found->proceeds)) {
                found =
                    device_written_by(call, row) == device_ ? seccomp::call_answer{.error = EROFS} : seccomp::proceed;
            }
        }
    });
    return found;
}

bool read_only_guard::forbids(const protocol::file_request& operation) const {
    using enum protocol::file_verb;
    const auto verb = operation.verb;
    if (verb != write && verb != edit && verb != remove && verb != copy_in) {
        return false;
    }
    auto path = operation.path;
    // These operations make the folders that are missing.
    auto device = device_of(path, verb != remove);
    for (; !device && path != "." && path != "/"; device = device_of(path, true)) {
        path = folder_above(path);
    }
    return device == device_;
}

} // namespace cofferdam::guest
