#include "guest/jobs/launcher.hpp"

#include "filetree/folder.hpp"
#include "guest/files/file_service.hpp"
#include "guest/sandbox/process_tracker.hpp"
#include "guest/seccomp/seccomp_filter.hpp"
#include "guest/users.hpp"
#include "posix/c_strings.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

/// Looks only in system folders, because PATH may include folders of the workspace.
std::string find_shell() {
    for (const char* path : {"/usr/bin/bash", "/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh"}) {
        if (::access(path, X_OK) == 0) {
            return path;
        }
    }
    return {};
}

std::vector<std::string> paths_to_try(const std::string& program, const std::vector<std::string>& variables) {
    if (program.find('/') != std::string::npos) {
        return {program};
    }
    std::vector<std::string> paths;
    for (const auto folder : split(variable_value(variables, "PATH").value_or("/usr/bin:/bin"), ':')) {
        paths.push_back(std::string{folder.empty() ? "." : folder} + '/' + program);
    }
    return paths;
}

/// Everything that the child needs. It is built beforehand, because the child shares the guest's memory until it calls
/// `execve`, and so must not allocate.
struct child_plan {
    std::array<int, 3> stdio;
    int script_file;
    const char* cwd;
    rlim_t file_size_limit;
    protocol::stack_limit stack;
    bool on_terminal;
    std::uint64_t tag;
    const user_ids* user; ///< Null to stay the guest's user.
    bool owns_streams;    ///< Whether the streams already belong to that user.
    std::vector<std::string> paths = {};
    std::vector<char*> argv = {}; ///< The first is /bin/sh, which is used only for a file that has no `#!`.
    std::vector<char*> envp = {};
    const char* not_found_message = "command not found";
    // The child sets these two.
    int cwd_error = 0;
    int setup_error = 0;
};

bool lower_limit(__rlimit_resource resource, rlim_t value, bool is_hard = true) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    limit.rlim_cur = std::min(value, limit.rlim_max);
    limit.rlim_max = is_hard ? limit.rlim_cur : limit.rlim_max;
    return ::setrlimit(resource, &limit) == 0;
}

/// Gives the child's pipes or terminal to `user`, who could otherwise not open them again as /dev/stdout.
bool give_streams_to(const user_ids& user) {
    return std::ranges::all_of(std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, [&](int fd) {
        struct stat status{};
        // A stream that anyone may open is /dev/null.
        return ::fstat(fd, &status) == 0 &&
               ((status.st_mode & S_IWOTH) != 0 || ::fchown(fd, user.uid, status.st_gid) == 0);
    });
}

bool prepare_child(const child_plan& plan) {
    sigset_t no_signals;
    ::sigemptyset(&no_signals);
    const bool leads_group =
        plan.on_terminal ? ::setsid() >= 0 && ::ioctl(plan.stdio[0], TIOCSCTTY, 0) == 0 : ::setpgid(0, 0) == 0;
    return leads_group && (plan.tag == 0 || process_tracker::set_tag(0, plan.tag)) && ::dup2(plan.stdio[0], 0) == 0 &&
           ::dup2(plan.stdio[1], 1) == 1 && ::dup2(plan.stdio[2], 2) == 2 &&
           (plan.script_file < 0 || ::dup2(plan.script_file, script_fd) == script_fd) &&
           lower_limit(RLIMIT_FSIZE, plan.file_size_limit) &&
           (plan.stack.bytes == 0 || lower_limit(RLIMIT_STACK, plan.stack.bytes, plan.stack.is_hard)) &&
           std::signal(SIGPIPE, SIG_DFL) != SIG_ERR && ::sigprocmask(SIG_SETMASK, &no_signals, nullptr) == 0 &&
           (plan.user == nullptr || ((plan.owns_streams || give_streams_to(*plan.user)) && become_user(*plan.user)));
}

/// `execvp` gives any file that the kernel cannot execute to the shell. A program for another machine is better
/// reported as that, as bash does.
bool is_text_file(const char* path) {
    std::array<char, 80> start{};
    const auto size = ::read(descriptor{::open(path, O_RDONLY | O_CLOEXEC)}.get(), start.data(), start.size());
    const std::string_view text{start.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
    return size >= 0 && text.substr(0, text.find('\n')).find('\0') == std::string_view::npos;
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
    for (auto& path : plan.paths) {
        ::execve(path.c_str(), &plan.argv[1], plan.envp.data());
        const int reason = errno;
        if (reason == ENOEXEC && is_text_file(path.c_str())) {
            char* const name = std::exchange(plan.argv[1], path.data());
            ::execve(plan.argv[0], plan.argv.data(), plan.envp.data());
            plan.argv[1] = name;
        }
        // A folder on PATH that cannot be searched does not make the program exist.
        if (reason != ENOENT && reason != ENOTDIR && (plan.paths.size() == 1 || ::access(path.c_str(), F_OK) == 0)) {
            error = reason;
        }
    }
    // The guest cannot drain the pipe until this process ends, so the message must fit it.
    const std::string_view name = std::string_view{plan.argv[1]}.substr(0, 1024);
    const std::string_view cause = error == ENOENT ? plan.not_found_message : ::strerrordesc_np(error);
    for (const std::string_view part :
         std::initializer_list<std::string_view>{"cofferdam: ", name, ": ", cause, "\n"}) {
        write_all(STDERR_FILENO, part);
    }
    return error == ENOENT ? 127 : 126;
}

/// Starts the child as `vfork` does, but on a stack of its own.
pid_t run_child(child_plan& plan) {
    alignas(16) std::array<char, 32UL * 1024> stack;
    return ::clone(child_main, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
}

launch_result failed_to_fork() {
    return failed_to_launch(errno == EAGAIN ? "cannot start a process: the container is at its limit of pids; "
                                              "'kill -9 -1' in a shell that is running ends all others"
                                            : describe_error("cannot start a process", errno));
}

/// Runs a file operation in a forked copy of the guest, so that no file can block the guest, and no path can lead to
/// the guest's descriptors.
launch_result fork_file_operation(const protocol::command& command, const child_plan& plan,
                                  const read_only_guard* read_only) {
    const pid_t pid = ::fork();
    if (pid == 0) {
        if (!prepare_child(plan)) {
            ::_exit(errno);
        }
        ::closefrom(STDERR_FILENO + 1);
        ::_exit(run_file_operation(command, read_only));
    }
    return pid < 0 ? failed_to_fork() : launch_result{pid, std::nullopt};
}

} // namespace

script_text script_text::from_descriptor(descriptor source) {
    script_text script;
    script.file_ = std::move(source);
    return script;
}

void script_text::append(std::string_view part) {
    text_ += part;
    if (file_ || text_.size() > max_argument_size) {
        move_to_file();
    }
}

void script_text::move_to_file() {
    if (text_.empty()) {
        return;
    }
    if (!file_) {
        file_ = descriptor{::memfd_create("script", MFD_CLOEXEC)};
    }
    // The offset stays at the start, for a process that reads the descriptor itself.
    if (::lseek(file_.get(), 0, SEEK_END) < 0 || !write_all(file_.get(), text_) ||
        ::lseek(file_.get(), 0, SEEK_SET) < 0) {
        error_ = errno;
    }
    text_.clear();
}

launcher::launcher(const protocol::setup& setup, const read_only_guard* read_only)
    : read_only_(read_only), start_folder_(setup.expect_read_only_root ? "" : link_target(AT_FDCWD, "/proc/self/cwd")),
      shell_path_(find_shell()), variables_(setup, shell_path_), user_name_(setup.user), ids_(command_ids(setup)),
      separate_user_(setup.separate_user) {}

void launcher::enter_start_folder() const {
    // If it is gone, commands start in the deleted one, and can make it again.
    std::ignore = !start_folder_.empty() && ::chdir(start_folder_.c_str()) == 0;
}

std::string launcher::cwd_from_anywhere(const protocol::command& command) const {
    return start_folder_.empty() || command.cwd.starts_with('/') ? command.cwd : start_folder_ + '/' + command.cwd;
}

std::optional<account> launcher::find_other_user(const std::string& user) const {
    if (user.empty() || user == user_name_) {
        return std::nullopt;
    }
    const auto files = read_account_files();
    auto found = files ? files->find(user) : account{"/etc/passwd or /etc/group cannot be read"};
    if (found.error.empty() && found.ids.uid == ids_.uid && found.ids.gid == ids_.gid) {
        return std::nullopt;
    }
    if (found.error.empty() && ids_.uid != 0) {
        found.error = "only a sandbox that was opened as root can run a command as another user";
    }
    return found;
}

std::vector<std::string> launcher::shell_arguments(const script_text& script) const {
    const bool bash = shell_path_.ends_with("bash");
    if (bash && script.file()) {
        return {"/proc/self/exe", "script", shell_path_};
    }
    // Given its full path, bash need not search for itself. The last argument is $0.
    return {shell_path_.empty() ? "bash" : shell_path_, "-c", "--", script.file() ? ". /dev/fd/3" : script.text(),
            bash ? "bash" : "sh"};
}

launch_result launcher::launch(const protocol::command& command, const script_text& script, std::array<int, 3> stdio,
                               std::uint64_t tag) const {
    if (script.error() != 0) {
        return failed_to_launch(describe_error("cannot store the script", script.error()));
    }
    const auto other_user = find_other_user(command.user);
    if (other_user && !other_user->error.empty()) {
        return {.failure = protocol::start_failed{.reason = other_user->error, .bad_user = true}};
    }
    if (rlimit stack{};
        command.stack.bytes != 0 && ::getrlimit(RLIMIT_STACK, &stack) == 0 && command.stack.bytes > stack.rlim_max) {
        return {.failure = protocol::start_failed{.reason = "the engine allows a stack size of at most " +
                                                            std::to_string(stack.rlim_max) + " bytes",
                                                  .unenforceable = true}};
    }
    child_plan plan{.stdio = stdio,
                    .script_file = script.file().get(),
                    .cwd = command.cwd.c_str(),
                    .file_size_limit = command.file_size_limit,
                    .stack = command.stack,
                    .on_terminal = command.terminal.rows != 0,
                    .tag = tag,
                    .user = separate_user_ ? &ids_ : nullptr,
                    .owns_streams = !other_user};
    if (other_user) {
        plan.user = &other_user->ids;
    }
    if (command.file.verb != protocol::file_verb::none) {
        return fork_file_operation(command, plan, read_only_);
    }
    auto variables = variables_.for_command(own_variables(command), other_user ? &*other_user : nullptr);
    const bool is_script = command.argv.empty();
    auto arguments = is_script ? shell_arguments(script) : command.argv;
    plan.paths = paths_to_try(arguments[0], is_script ? variables_.common() : variables);
    arguments.insert(arguments.begin(), "/bin/sh");
    plan.argv = pointers_to(arguments);
    plan.envp = pointers_to(variables);
    if (is_script) {
        plan.not_found_message = "not found; a script needs bash or sh in the image";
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
                     describe_error(tag != 0 ? "cannot set the process up, or mark it by RLIMIT_LOCKS as a sandbox must"
                                             : "cannot set the process up",
                                    plan.setup_error));
}

void launcher::warm_up() const {
    const descriptor dev_null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
    protocol::command empty_command;
    empty_command.env = {"BASH_ENV=", "ENV="};
    if (shell_path_.empty() || !dev_null) {
        return;
    }
    if (const auto child = launch(empty_command, {}, {dev_null.get(), dev_null.get(), dev_null.get()});
        !child.failure) {
        ::waitpid(child.pid, nullptr, 0);
    }
}

} // namespace cofferdam::guest
