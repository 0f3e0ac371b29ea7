#include "guest/jobs/large_script.hpp"

#include "guest/jobs/launcher.hpp"

#include <algorithm>
#include <csignal>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

constexpr std::size_t longest_tail = 96UL << 10U;

/// Whether `head` ends between two commands, by the judgement of bash's own parser. Nothing of it runs.
bool is_whole_script(const char* bash, std::string_view head) {
    if (head.ends_with("\\\n")) {
        return false;
    }
    auto input = make_pipe();
    auto messages = make_pipe();
    const pid_t pid = ::fork();
    if (pid == 0) {
        ::dup2(input.read.get(), STDIN_FILENO);
        ::dup2(messages.write.get(), STDERR_FILENO);
        ::execle(bash, bash, "--norc", "-c", "eval \"set -n\n$(</dev/stdin)\"", nullptr, std::array<char*, 1>{}.data());
        ::_exit(127);
    }
    input.read.close();
    messages.write.close();
    const bool sent = pid > 0 && write_all(input.write.get(), head);
    input.write.close();
    // A here-document that is not closed gives only a warning.
    char first_byte = 0;
    const bool is_silent = ::read(messages.read.get(), &first_byte, 1) == 0;
    messages.read.close();
    int status = -1;
    return pid > 0 && ::waitpid(pid, &status, 0) == pid && sent && is_silent && status == 0;
}

/// After `eval`, these variables describe that and not the command before.
bool asks_about_last_command(std::string_view tail) {
    return std::ranges::any_of(std::array{"$_", "${_", "PIPESTATUS"},
                               [&](const char* name) { return tail.find(name) != std::string_view::npos; });
}

/// Returns the argument for `bash -c`, after cutting the script's file short where that helps.
std::string argument_for(const char* bash, const descriptor& file) {
    const auto script = read_all(file);
    // The last command is most often the last line. If it has several, some earlier line may begin a command.
    const auto last_line = script.rfind('\n', script.find_last_not_of(" \t\n")) + 1;
    const auto earliest_line = script.find('\n', script.size() - std::min(script.size(), longest_tail)) + 1;
    for (const auto cut : {last_line, earliest_line}) {
        const auto head = std::string_view{script}.substr(0, cut);
        if (cut == 0 || script.size() - cut > longest_tail || asks_about_last_command(script.substr(cut)) ||
            !is_whole_script(bash, head) || ::ftruncate(file.get(), static_cast<off_t>(cut)) != 0) {
            continue;
        }
        // `builtin` keeps `set -e` in force, and `&&` keeps that from seeing the status of `eval` itself.
        std::string argument = R"sh(builtin eval "exec 3<&-; $(</dev/fd/3)" && [[ 1 ]]; )sh";
        // The lines keep their numbers, if there is room for that.
        const auto lines = static_cast<std::size_t>(std::ranges::count(head, '\n'));
        argument.append(argument.size() + lines + script.size() - cut <= max_argument_size ? lines : 1, '\n');
        return argument.append(script, cut);
    }
    return R"sh(eval "$(</dev/fd/3)" 3<&-)sh";
}

} // namespace

void run_large_script(const char* bash) {
    const descriptor file{::fcntl(script_fd, F_DUPFD_CLOEXEC, script_fd + 1)};
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
    const auto argument = argument_for(bash, file);
    std::ignore = std::signal(SIGPIPE, SIG_DFL);
    ::execl(bash, bash, "-c", "--", argument.c_str(), "bash", nullptr);
}

} // namespace cofferdam::guest
