#include "filetree/folder.hpp"
#include "guest/environment/environment.hpp"
#include "guest/sandbox/process_tracker.hpp"

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

std::optional<std::uint64_t> parent_of(const std::string& pid) {
    // The format is "pid (name) S ppid ...", where the name may contain any character.
    const auto stat = read_all(open_for_reading("/proc/" + pid + "/stat"));
    const auto name_end = stat.rfind(") ");
    if (name_end == std::string::npos || name_end + 4 > stat.size()) {
        return std::nullopt;
    }
    return leading_number(std::string_view{stat}.substr(name_end + 4));
}

/// The environment of an unsandboxed guest. It has a temporary folder for HOME, TMPDIR and the default workspace.
class host_environment final : public environment {
public:
    ~host_environment() override {
        if (folder_) {
            ::fchmod(folder_.get(), S_IRWXU);
            empty_folder(folder_, {});
            ::rmdir(path_.c_str());
        }
    }

    protocol::hello set_up(const protocol::setup& setup) override {
        protocol::hello hello;
        // Orphans become the guest's children, so it never has to signal any other process.
        ::prctl(PR_SET_CHILD_SUBREAPER, 1);
        const rlimit no_core_dumps{0, 0};
        ::setrlimit(RLIMIT_CORE, &no_core_dumps);
        if (::mkdtemp(path_.data()) == nullptr) {
            hello.problem = describe_error("cannot make a temporary folder", errno);
            return hello;
        }
        folder_ = open_for_reading(path_);
        const auto tmp = path_ + "/tmp";
        const auto default_workspace = path_ + "/workspace";
        const auto& workspace = setup.workspace.empty() ? default_workspace : setup.workspace;
        if (::mkdir(tmp.c_str(), S_IRWXU) != 0 || ::mkdir(default_workspace.c_str(), S_IRWXU) != 0 ||
            ::chdir(workspace.c_str()) != 0) {
            hello.problem = describe_error("cannot enter " + workspace, errno);
        }
        ::setenv("HOME", path_.c_str(), 1);
        ::setenv("TMPDIR", tmp.c_str(), 1);
        return hello;
    }

    void kill_processes() override {
        // A child's id cannot pass to another process until the guest has reaped it.
        const auto self = static_cast<std::uint64_t>(::getpid());
        for (const auto& entry : list_folder(open_for_reading("/proc")).value_or(std::vector<folder_entry>{})) {
            const auto pid = leading_number(entry.name);
            if (pid && parent_of(entry.name) == self) {
                ::kill(static_cast<pid_t>(*pid), SIGKILL);
            }
        }
    }

    std::unique_ptr<process_tracker> make_process_tracker() override { return nullptr; }

    std::string reset(const own_resources& /*own*/) override { return "the host cannot be reset"; }

private:
    std::string path_ = "/tmp/cofferdam-host-XXXXXX";
    descriptor folder_;
};

} // namespace

std::unique_ptr<environment> make_host_environment() {
    return std::make_unique<host_environment>();
}

} // namespace cofferdam::guest
