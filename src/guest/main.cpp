// The guest: the resident program that runs commands for the host.
//
//   guest container          as PID 1 of a container
//   guest host               unsandboxed, as an ordinary child of the library
//   guest install FROM TO... renames delivered files into place, so that no container sees half of one
//   guest furnish FOLDER...  as the first container of a pod

#include "guest/pod/pod_init.hpp"
#include "guest/session.hpp"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <span>

#include <sys/signalfd.h>
#include <unistd.h>

namespace {

using namespace cofferdam;
using namespace cofferdam::guest;

int fail(const std::string& message) {
    write_all(STDERR_FILENO, "cofferdam guest: " + message + '\n');
    return 1;
}

descriptor receive_signals(std::initializer_list<int> numbers) {
    sigset_t set;
    ::sigemptyset(&set);
    for (const int number : numbers) {
        ::sigaddset(&set, number);
    }
    ::sigprocmask(SIG_BLOCK, &set, nullptr);
    return descriptor{::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)};
}

int serve(domain& where, descriptor signals) {
    if (!signals || std::signal(SIGPIPE, SIG_IGN) == SIG_ERR) {
        return fail(describe("cannot set up signals", errno));
    }
    session{where, std::move(signals)}.run();
    return 0;
}

} // namespace

int main(int argc, char** argv) {
    const std::span args{argv, static_cast<std::size_t>(argc)};
    const std::string_view mode = args.size() > 1 ? args[1] : "";
    if (mode == "container") {
        // PID 1 gets only the signals that it asks for, so commands can neither stop nor end it.
        const auto where = claim_container();
        return where ? serve(*where, receive_signals({SIGCHLD}))
                     : fail("refusing to run: not PID 1 of a container with a read-only root");
    }
    if (mode == "host") {
        ::closefrom(STDERR_FILENO + 1);
        return serve(*make_host_domain(), receive_signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP}));
    }
    if (mode == "furnish" && args.size() > 2) {
        const auto fault = furnish(args.subspan(2));
        return fault.empty() ? 0 : fail(fault);
    }
    if (mode == "install") {
        for (std::size_t i = 2; i + 1 < args.size(); i += 2) {
            if (std::rename(args[i], args[i + 1]) != 0) {
                return fail(describe("cannot install", errno));
            }
        }
        return 0;
    }
    return fail("this program is started by the Cofferdam library");
}
