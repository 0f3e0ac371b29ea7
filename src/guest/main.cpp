// The guest is the resident program that runs commands for the host. It has these modes:
//
//   guest container           serves as PID 1 of a container
//   guest clean               does that as root, for clean isolation
//   guest host                serves unsandboxed, as an ordinary child of the library
//   guest install FROM TO     renames the delivered guest into place, so that no container sees a partial file
//   guest script BASH         runs a script that is too long for an argument, as a command
//   guest pod-init FOLDER...  prepares a pod's volumes, as its init container

#include "guest/jobs/large_script.hpp"
#include "guest/pod/pod_init.hpp"
#include "guest/session.hpp"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <span>

#include <sys/signalfd.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

/// Prints `message` and returns the exit code for a failure.
int report_fatal(const std::string& message) {
    write_all(STDERR_FILENO, "cofferdam guest: " + message + '\n');
    return 1;
}

/// Blocks the signals, and returns a signalfd that receives them.
descriptor receive_signals(std::initializer_list<int> numbers) {
    sigset_t set;
    ::sigemptyset(&set);
    for (const int number : numbers) {
        ::sigaddset(&set, number);
    }
    ::sigprocmask(SIG_BLOCK, &set, nullptr);
    return descriptor{::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)};
}

int run_session(environment& env, descriptor signals) {
    if (!signals || std::signal(SIGPIPE, SIG_IGN) == SIG_ERR) {
        return report_fatal(describe_error("cannot set up signals", errno));
    }
    session{env, std::move(signals)}.run();
    return 0;
}

int run_program(std::span<char* const> args) {
    const std::string_view mode = args.size() > 1 ? args[1] : "";
    if (mode == "container" || mode == "clean") {
        if (!is_in_own_container()) {
            return report_fatal("refusing to run: not PID 1 of a container that Cofferdam has started");
        }
        // PID 1 gets only the signals that it asks for, so commands can neither stop nor end it.
        const auto container = mode == "clean" ? make_clean_environment() : make_container_environment();
        return run_session(*container, receive_signals({SIGCHLD}));
    }
    if (mode == "host") {
        ::closefrom(STDERR_FILENO + 1);
        return run_session(*make_host_environment(), receive_signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP}));
    }
    if (mode == "script" && args.size() == 3) {
        run_large_script(args[2]);
        return report_fatal(describe_error(args[2], errno));
    }
    if (mode == "pod-init" && args.size() > 2) {
        const auto error = pod_init(args.subspan(2));
        return error.empty() ? 0 : report_fatal(error);
    }
    if (mode == "install" && args.size() == 4) {
        return std::rename(args[2], args[3]) == 0 ? 0 : report_fatal(describe_error("cannot install", errno));
    }
    return report_fatal("this program is started by the Cofferdam library");
}

} // namespace
} // namespace cofferdam::guest

int main(int argc, char** argv) {
    return cofferdam::guest::run_program({argv, static_cast<std::size_t>(argc)});
}
