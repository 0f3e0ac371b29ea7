#include "filetree/folder.hpp"
#include "guest/environment/environment.hpp"
#include "guest/sandbox/process_tracker.hpp"

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

std::optional<std::uint64_t> parent_of(const std::string& pid) {
    // "pid (name) S ppid ...", where the name may hold anything.
    const auto stat = read_all(open_for_reading("/proc/" + pid + "/stat"));
    const auto name_end = stat.rfind(") ");
    if (name_end == std::string::npos || name_end + 4 > stat.size()) {
        return std::nullopt;
    }
    return leading_number(std::string_view{stat}.substr(name_end + 4));
}

class host_domain final : public domain {
public:
    ~host_domain() override {
        if (folder_) {
            ::fchmod(folder_.get(), S_IRWXU);
            empty_folder(folder_, {});
            ::rmdir(path_.c_str());
        }
    }

    protocol::hello open(const protocol::setup& setup) override {
        protocol::hello hello;
        // Orphans come back to the guest, so its children are all that it ever has to signal.
        ::prctl(PR_SET_CHILD_SUBREAPER, 1);
        if (::mkdtemp(path_.data()) == nullptr) {
            hello.problem = describe("cannot make a temporary folder", errno);
            return hello;
        }
        folder_ = open_for_reading(path_);
        const auto tmp = path_ + "/tmp";
        const auto scratch = path_ + "/workspace";
        const auto& workspace = setup.workspace.empty() ? scratch : setup.workspace;
        if (::mkdir(tmp.c_str(), S_IRWXU) != 0 || ::mkdir(scratch.c_str(), S_IRWXU) != 0 ||
            ::chdir(workspace.c_str()) != 0) {
            hello.problem = describe("cannot enter " + workspace, errno);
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

    std::unique_ptr<process_tracker> make_roster() override { return nullptr; }

    std::string find_difference(std::uint64_t /*tunnelled*/) override { return "the host cannot be reset"; }

private:
    std::string path_ = "/tmp/cofferdam-host-XXXXXX";
    descriptor folder_;
};

} // namespace

std::unique_ptr<domain> make_host_domain() {
    return std::make_unique<host_domain>();
}

} // namespace cofferdam::guest
