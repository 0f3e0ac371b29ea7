#include "guest/jobs/launcher.hpp"

#include "guest/jobs/file_service.hpp"
#include "guest/sandbox/process_tracker.hpp"
#include "guest/seccomp/seccomp_filter.hpp"
#include "posix/c_strings.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <sched.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

constexpr std::size_t longest_argument = (128UL * 1024) - 1;
constexpr int script_fd = 3;

/// Only system folders: PATH may reach into the workspace.
std::string find_shell() {
    for (const char* path : {"/usr/bin/bash", "/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh"}) {
        if (::access(path, X_OK) == 0) {
            return path;
        }
    }
    return {};
}

std::string_view name_of(std::string_view variable) {
    return variable.substr(0, variable.find('='));
}

std::optional<std::string_view> value_of(const std::vector<std::string>& environment, std::string_view name) {
    const auto found = std::ranges::find(environment, name, name_of);
    return found == environment.end() ? std::nullopt : std::optional{std::string_view{*found}.substr(name.size() + 1)};
}

/// The engine blanks these to keep the client's proxy settings out.
bool is_blanked_proxy(const std::string& variable) {
    constexpr std::string_view end = "_proxy=";
    return variable.size() > end.size() && name_of(variable).size() + 1 == variable.size() &&
           ::strcasecmp(&variable[variable.size() - end.size()], "_proxy=") == 0;
}

std::vector<std::string> paths_to_try(const std::string& program, const std::vector<std::string>& environment) {
    if (program.find('/') != std::string::npos) {
        return {program};
    }
    std::vector<std::string> paths;
    for (const auto folder : split(value_of(environment, "PATH").value_or("/usr/bin:/bin"), ':')) {
        paths.push_back(std::string{folder.empty() ? "." : folder} + '/' + program);
    }
    return paths;
}

/// Everything the child needs, made beforehand: it shares the guest's memory until it executes, and must not allocate.
struct child_plan {
    std::array<int, 3> stdio;
    int script;
    const char* cwd;
    rlim_t file_size_limit;
    bool on_terminal;
    std::uint64_t tag;
    std::vector<std::string> paths = {};
    std::vector<char*> argv = {};
    std::vector<char*> envp = {};
    const char* not_found = "command not found";
    int cwd_error = 0; ///< Set by the child.
    int setup_error = 0;
};

bool lower_limit(__rlimit_resource resource, rlim_t value) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = std::min(value, limit.rlim_max);
    return ::setrlimit(resource, &limit) == 0;
}

bool prepare_child(const child_plan& plan) {
    sigset_t none;
    ::sigemptyset(&none);
    const bool leads =
        plan.on_terminal ? ::setsid() >= 0 && ::ioctl(plan.stdio[0], TIOCSCTTY, 0) == 0 : ::setpgid(0, 0) == 0;
    return leads && (plan.tag == 0 || process_tracker::set_tag(0, plan.tag)) && ::dup2(plan.stdio[0], 0) == 0 &&
           ::dup2(plan.stdio[1], 1) == 1 && ::dup2(plan.stdio[2], 2) == 2 &&
           (plan.script < 0 || ::dup2(plan.script, script_fd) == script_fd) && lower_limit(RLIMIT_CORE, 0) &&
           lower_limit(RLIMIT_FSIZE, plan.file_size_limit) && std::signal(SIGPIPE, SIG_DFL) != SIG_ERR &&
           ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

int child_main(void* argument) {
    auto& plan = *static_cast<child_plan*>(argument);
    if (!prepare_child(plan) || (plan.tag != 0 && !lock_tag())) {
        plan.setup_error = errno;
        return 1;
    }
    if (*plan.cwd != '\0' && ::chdir(plan.cwd) != 0) {
        plan.cwd_error = errno;
        return 1;
    }
    int error = ENOENT;
    for (const auto& path : plan.paths) {
        ::execve(path.c_str(), plan.argv.data(), plan.envp.data());
        const int reason = errno;
        // A folder on PATH that cannot be searched does not make the program exist.
        if (reason != ENOENT && reason != ENOTDIR && (plan.paths.size() == 1 || ::access(path.c_str(), F_OK) == 0)) {
            error = reason;
        }
    }
    // The guest cannot drain the pipe until this process ends, so the message must fit it.
    const std::string_view name = std::string_view{plan.argv[0]}.substr(0, 1024);
    const std::string_view cause = error == ENOENT ? plan.not_found : ::strerrordesc_np(error);
    for (const std::string_view part :
         std::initializer_list<std::string_view>{"cofferdam: ", name, ": ", cause, "\n"}) {
        write_all(STDERR_FILENO, part);
    }
    return error == ENOENT ? 127 : 126;
}

/// As vfork, with a stack of its own.
pid_t run_child(child_plan& plan) {
    alignas(16) std::array<char, 32UL * 1024> stack;
    return ::clone(child_main, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
}

launched failed_to_fork() {
    return failed_to_launch(errno == EAGAIN ? "cannot start a process: the container is at its limit of pids; "
                                              "'kill -9 -1' in a shell that is running ends all others"
                                            : describe("cannot start a process", errno));
}

/// A copy of the guest does the work, so that no file can hold the guest up or lead to its descriptors.
launched fork_for_files(const protocol::command& command, const child_plan& plan) {
    const pid_t pid = ::fork();
    if (pid == 0) {
        if (!prepare_child(plan)) {
            ::_exit(errno);
        }
        ::closefrom(STDERR_FILENO + 1);
        ::_exit(serve_files(command.argv, command.cwd));
    }
    return pid < 0 ? failed_to_fork() : launched{pid, std::nullopt};
}

} // namespace

void script_text::append(std::string_view part) {
    text_ += part;
    if (file_ || text_.size() > longest_argument) {
        if (!file_) {
            file_ = descriptor{::memfd_create("script", MFD_CLOEXEC)};
        }
        if (!write_all(file_.get(), text_)) {
            error_ = errno;
        }
        text_.clear();
    }
}

launcher::launcher() : shell_(find_shell()) {
    for (char** variable = environ; *variable != nullptr; ++variable) {
        if (std::strchr(*variable, '=') != nullptr && !is_blanked_proxy(*variable)) {
            environment_.emplace_back(*variable);
        }
    }
    // Without SHELL, bash reads the user database at every start.
    if (!shell_.empty() && !value_of(environment_, "SHELL")) {
        environment_.push_back("SHELL=" + shell_);
    }
}

std::vector<std::string> launcher::shell_arguments(const script_text& script) const {
    const bool bash = shell_.ends_with("bash");
    const char* from_file = bash ? R"sh(eval "$(</dev/fd/3)" 3<&-)sh" : ". /dev/fd/3";
    // The full path spares bash a search for itself; the last argument is $0.
    return {shell_.empty() ? "bash" : shell_, "-c", "--", script.file() ? from_file : script.text(),
            bash ? "bash" : "sh"};
}

launched launcher::launch(const protocol::command& command, const script_text& script, std::array<int, 3> stdio,
                          std::uint64_t tag) const {
    if (script.error() != 0) {
        return failed_to_launch(describe("cannot store the script", script.error()));
    }
    child_plan plan{.stdio = stdio,
                    .script = script.file().get(),
                    .cwd = command.cwd.c_str(),
                    .file_size_limit = command.file_size_limit,
                    .on_terminal = command.terminal.rows != 0,
                    .tag = tag};
    if (command.on_files) {
        return fork_for_files(command, plan);
    }
    auto environment = command.env;
    for (const auto& variable : environment_) {
        if (!value_of(command.env, name_of(variable))) {
            environment.push_back(variable);
        }
    }
    const bool is_script = command.argv.empty();
    auto arguments = is_script ? shell_arguments(script) : command.argv;
    plan.paths = paths_to_try(arguments[0], is_script ? environment_ : environment);
    plan.argv = pointers_to(arguments);
    plan.envp = pointers_to(environment);
    if (is_script) {
        plan.not_found = "not found; a script needs bash or sh in the image";
    }

    const pid_t pid = run_child(plan);
    if (pid < 0) {
        return failed_to_fork();
    }
    if (plan.cwd_error == 0 && plan.setup_error == 0) {
        return {.pid = pid, .failure = std::nullopt};
    }
    ::waitpid(pid, nullptr, 0);
    return plan.cwd_error != 0
               ? failed_to_launch(std::strerror(plan.cwd_error), true)
               : failed_to_launch(
                     describe(tag != 0 ? "cannot set the process up, or mark it by RLIMIT_LOCKS as a sandbox must"
                                       : "cannot set the process up",
                              plan.setup_error));
}

void launcher::warm_up() const {
    const descriptor null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
    protocol::command nothing;
    nothing.env = {"BASH_ENV=", "ENV="};
    if (shell_.empty() || !null) {
        return;
    }
    if (const auto child = launch(nothing, {}, {null.get(), null.get(), null.get()}); !child.failure) {
        ::waitpid(child.pid, nullptr, 0);
    }
}

} // namespace cofferdam::guest
