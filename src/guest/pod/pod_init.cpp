#include "guest/pod/pod_init.hpp"

#include "guest/posix.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {

std::string furnish(std::span<char* const> folders) {
    const auto write = [](const char* name, mode_t mode, std::string_view content) {
        const descriptor file{::open(name, O_WRONLY | O_CREAT | O_EXCL, mode)};
        return file && write_all(file.get(), content);
    };
    const auto program = read_all(open_for_reading("/proc/self/exe"));
    const auto group = std::to_string(::getgid());
    const auto user = "agent:x:" + std::to_string(::getuid()) + ':' + group + "::/home/agent:/bin/bash\n";
    // The kubelet mounts a writable file of the node's into every container. It goes where commands cannot get to it.
    bool done = !program.empty() && ::chdir(folders[0]) == 0 && write("guest", 0555, program) &&
                write("passwd", 0444, "root:x:0:0::/root:/bin/sh\n" + user) &&
                write("group", 0444, "root:x:0:\nagent:x:" + group + ":\n") &&
                write("gai.conf", 0444, "precedence ::ffff:0:0/96 100\n") && ::mkdir("closed", 0700) == 0 &&
                write("closed/log", 0, "") && ::chmod("closed", 0) == 0;
    for (const char* folder : folders.subspan(1)) {
        done = done && ::mkdir(folder, 0755) == 0;
    }
    return done ? "" : describe("cannot furnish the pod", errno);
}

} // namespace cofferdam::guest
