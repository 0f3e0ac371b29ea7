#include "oci_helper/subprocess.hpp"

#include "base/text.hpp"
#include "posix/c_strings.hpp"
#include "posix/files.hpp"

#include <csignal>

#include <spawn.h>
#include <sys/wait.h>

namespace cofferdam::oci_helper {
namespace {

/// If `output` is valid, it replaces stdout and stderr.
pid_t spawn_program(std::vector<std::string> argv, const descriptor& output) {
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    if (output) {
        ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
        ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
    }
    ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    sigset_t all;
    ::sigfillset(&all);
    ::posix_spawnattr_setsigdefault(&attributes, &all);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t pid = 0;
    const int error = ::posix_spawn(&pid, argv[0].c_str(), &actions, &attributes, pointers_to(argv).data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        errno = error;
        throw_errno("start", argv[0]);
    }
    return pid;
}

} // namespace

pid_t start_program(std::vector<std::string> argv) {
    return spawn_program(std::move(argv), {});
}

bool succeeds(pid_t pid) {
    int status = 0;
    return ::waitpid(pid, &status, 0) == pid && status == 0;
}

std::string failure_of(std::vector<std::string> argv) {
    auto output = make_pipe();
    const auto name = argv[0];
    const pid_t pid = spawn_program(std::move(argv), output.write);
    output.write.close();
    const auto printed = one_line(read_rest(output.read, name));
    if (succeeds(pid)) {
        return "";
    }
    return printed.empty() ? quote(name) + " failed" : printed;
}

} // namespace cofferdam::oci_helper
