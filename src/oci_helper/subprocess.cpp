#include "oci_helper/subprocess.hpp"

#include "base/text.hpp"
#include "posix/c_strings.hpp"
#include "posix/files.hpp"

#include <array>
#include <csignal>

#include <sys/syscall.h>
#include <sys/wait.h>

namespace cofferdam::oci_helper {
namespace {

/// Commands would inherit what the host process ignores or blocks. glibc would not reset its own two signals.
void reset_signals() {
    constexpr std::array<std::uint64_t, 4> zeros{};
    for (int number = 1; number < NSIG; ++number) {
        ::syscall(SYS_rt_sigaction, number, zeros.data(), nullptr, sizeof zeros[0]);
    }
    ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros.data(), nullptr, sizeof zeros[0]);
}

} // namespace

pid_t start_program(std::vector<std::string> argv, const std::function<void()>& prepare) {
    const pid_t pid = ::fork();
    if (pid < 0) {
        throw_errno("start", argv[0]);
    }
    if (pid > 0) {
        return pid;
    }
    try {
        if (prepare) {
            prepare();
        }
        reset_signals();
        ::closefrom(STDERR_FILENO + 1);
        ::execvp(argv[0].c_str(), pointers_to(argv).data());
        throw_errno("start", argv[0]);
    } catch (const std::exception& thrown) {
        write_all(STDERR_FILENO, thrown.what() + std::string{"\n"});
    }
    ::_exit(1);
}

bool succeeds(pid_t pid) {
    int status = 0;
    return ::waitpid(pid, &status, 0) == pid && status == 0;
}

std::string failure_of(std::vector<std::string> argv) {
    auto output = make_pipe();
    const auto name = argv[0];
    const pid_t pid = start_program(std::move(argv), [&] {
        ::dup2(output.write.get(), STDOUT_FILENO);
        ::dup2(output.write.get(), STDERR_FILENO);
    });
    output.write.close();
    const auto printed = one_line(read_rest(output.read, name));
    if (succeeds(pid)) {
        return "";
    }
    return printed.empty() ? quote(name) + " failed" : printed;
}

} // namespace cofferdam::oci_helper
