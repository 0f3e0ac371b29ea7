#include "guest/pod/pod_init.hpp"

#include "guest/posix.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {

std::string pod_init(std::span<char* const> folders) {
    const auto create_file = [](const char* name, mode_t mode, std::string_view content) {
        const descriptor file{::open(name, O_WRONLY | O_CREAT | O_EXCL, mode)};
        return file && write_all(file.get(), content);
    };
    const auto program = read_all(open_for_reading("/proc/self/exe"));
    const auto group = std::to_string(::getgid());
    const auto user = "agent:x:" + std::to_string(::getuid()) + ':' + group + "::/home/agent:/bin/bash\n";
    // The kubelet mounts a writable file of the node into every container. Its mount point is "closed/log", which
    // commands cannot reach.
    bool succeeded = !program.empty() && ::chdir(folders[0]) == 0 && create_file("guest", 0555, program) &&
                     create_file("passwd", 0444, "root:x:0:0::/root:/bin/sh\n" + user) &&
                     create_file("group", 0444, "root:x:0:\nagent:x:" + group + ":\n") &&
                     create_file("gai.conf", 0444, "precedence ::ffff:0:0/96 100\n") && ::mkdir("closed", 0700) == 0 &&
                     create_file("closed/log", 0, "") && ::chmod("closed", 0) == 0;
    for (const char* folder : folders.subspan(1)) {
        succeeded = succeeded && ::mkdir(folder, 0755) == 0;
    }
    return succeeded ? "" : describe_error("cannot initialise the pod", errno);
}

} // namespace cofferdam::guest
