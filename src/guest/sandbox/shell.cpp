#include "guest/sandbox/shell.hpp"

#include <array>
#include <climits>
#include <csignal>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {
namespace {

constexpr const char* shell_files_folder = "/dev/shm";
/// This is SIGRTMAX, which scripts have no use for.
constexpr int abandon_signal = 64;

// The shell runs this first. `__cofferdam_report` prints "MARKER:STATUS." and leaves $? as it was. If a command has
// disabled or shadowed the builtins that it needs, it restores them first: in POSIX mode, `unset` takes precedence over
// any function. If that fails, it provokes an error message that contains "MARKER:STATUS!", which needs no builtin.
//
// The trap turns `abandon_signal` into SIGINT. Bash ignores a SIGINT that arrives while it waits for a process that
// does not die of it, whereas a trap runs after that wait.
constexpr std::string_view shell_prologue =
    R"sh(set +H +m +o history; unset HISTFILE MAILCHECK; shopt -u promptvars; PS1= PS2=
__cofferdam_whole() {
    [[ $- != *r* && ! -o onecmd ]] 0<&2 1>&2 2>&0 && builtin enable source printf false && ! builtin false
}
__cofferdam_report() {
    if [[ ${__cofferdam_told-} == "$1" ]]; then
        builtin return "$2"
    elif __cofferdam_whole || {
        POSIXLY_CORRECT=; unset -f builtin enable; unset POSIXLY_CORRECT; enable builtin enable; __cofferdam_whole
    }; then
        builtin printf '%s:%d.' "$1" "$2"
    else
        [[ 1 ]] 2>&1 <"$1:$2!"
    fi
    builtin unset PROMPT_COMMAND TMOUT __cofferdam_told
    __cofferdam_told=$1
    builtin return "$2"
}
readonly -f __cofferdam_whole __cofferdam_report
trap '\builtin trap - INT; \builtin kill -INT $$' 64
)sh";

std::string shell_quote(std::string_view text) {
    std::string word = "'";
    for (const char c : text) {
        word += c == '\'' ? std::string_view{"'\\''"} : std::string_view{&c, 1};
    }
    return word + '\'';
}

std::string command_text(const protocol::command& command, const script_text& script) {
    auto text = script.file() ? read_all(script.file()) : script.text();
    for (const auto& word : command.argv) {
        text += shell_quote(word) + ' ';
    }
    return text;
}

/// Returns a script that sources `path` in the command's own directory and with its own variables. The host has checked
/// the names of the variables.
std::string wrapper_script(const protocol::command& command, const std::string& path) {
    std::string text = "\\builtin unset -f . && \\builtin enable . && ";
    if (!command.cwd.empty()) {
        std::array<char, PATH_MAX> workspace{};
        const bool relative = !command.cwd.starts_with('/') && ::getcwd(workspace.data(), workspace.size()) != nullptr;
        text +=
            "\\builtin cd -- " + shell_quote(relative ? workspace.data() + ('/' + command.cwd) : command.cwd) + " && ";
    }
    for (const std::string_view variable : command.env) {
        const auto value_start = variable.find('=') + 1;
        text.append(variable.substr(0, value_start)).append(shell_quote(variable.substr(value_start))).append(" ");
    }
    // If `.` were called through `builtin`, the variables would last for only one command of the file.
    return text + "\\. " + path;
}

} // namespace

launch_result shell::start(const launcher& process_launcher, const process_tracker& tracker,
                           const protocol::command& first_command, std::uint64_t tag) {
    if (process_launcher.bash().empty()) {
        return failed_to_launch("a persistent shell needs bash in the image");
    }
    protocol::command bash;
    bash.argv = {process_launcher.bash(), "--norc", "--noprofile", "--noediting", "+o", "history", "-i"};
    bash.env = first_command.shell_env;
    bash.cwd = first_command.shell_cwd;
    bash.file_size_limit = first_command.file_size_limit;
    auto in = make_pipe();
    auto out = make_pipe();
    const descriptor dev_null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
    auto child = process_launcher.launch(bash, {}, {in.read.get(), out.write.get(), dev_null.get()}, tag);
    if (!child.failure) {
        pid_ = child.pid;
        alive_ = true;
        commands_ = std::move(in.write);
        reports_ = std::move(out.read);
        set_non_blocking(commands_.get());
        set_non_blocking(reports_.get());
        proc_stat_ = tracker.open_proc_file(pid_, "stat");
        folder_ = open_for_reading(shell_files_folder);
        prefix_ = ".cofferdam-" + std::to_string(tag % 1'000'000'000) + '-';
        write_all(commands_.get(), shell_prologue);
    }
    return child;
}

std::string shell::add_file_name(const char* extension) {
    return files_.emplace_back(prefix_ + std::to_string(lines_sent_) + '.' + extension);
}

std::optional<std::string> shell::make_file(const char* extension, std::string_view content) {
    const auto name = add_file_name(extension);
    const descriptor file{::openat(folder_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    return file && write_all(file.get(), content) ? std::optional{shell_files_folder + ('/' + name)} : std::nullopt;
}

std::optional<std::string> shell::make_fifo(const char* extension, pipe_ends& ends) {
    const auto name = add_file_name(extension);
    // O_NOFOLLOW is needed because a running command may replace the FIFO before it is opened.
    const auto open = [&](int mode) {
        return descriptor{::openat(folder_.get(), name.c_str(), mode | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
    };
    if (::mkfifoat(folder_.get(), name.c_str(), 0600) != 0) {
        return std::nullopt;
    }
    ends.read = open(O_RDONLY);
    ends.write = open(O_WRONLY);
    return ends.read && ends.write ? std::optional{shell_files_folder + ('/' + name)} : std::nullopt;
}

void shell::remove_files() {
    for (const auto& name : std::exchange(files_, {})) {
        ::unlinkat(folder_.get(), name.c_str(), 0);
    }
}

void shell::unblock_input_readers() const {
    if (!files_.empty() && files_.back().ends_with(".in")) {
        const descriptor brief_writer{
            ::openat(folder_.get(), files_.back().c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
    }
}

bool shell::submit(const protocol::command& command, const script_text& script, job::resources& io) {
    auto source = make_file("sh", command_text(command, script));
    if (source && (!command.cwd.empty() || !command.env.empty())) {
        source = make_file("env", wrapper_script(command, *source));
    }
    const auto out = source ? make_fifo("out", io.out) : std::nullopt;
    const auto err = out ? make_fifo("err", io.err) : std::nullopt;
    // Without input, stdin is a copy of the shell's own stderr, which is /dev/null. That saves opening an absolute
    // path, which may cost a call to a FUSE daemon.
    const auto in = err && command.has_input ? make_fifo("in", io.in) : "&2";
    if (!err || !in) {
        return false;
    }
    opened_input_ = false;
    const auto run = "\\builtin source " + *source;
    const auto outputs = " >>" + *out + " 2>>" + *err;
    // The shell announces that it has opened the FIFO, because input that is written before then could be lost.
    const auto announce = "\\builtin printf " + prefix_ + std::to_string(lines_sent_ + 1) + ":in; ";
    return send(command.has_input ? "{ " + announce + run + outputs + "; } <" + *in + "; "
                                  : run + " <" + *in + outputs + "; ");
}

bool shell::send(const std::string& line) {
    marker_ = prefix_ + std::to_string(++lines_sent_) + ':';
    status_.reset();
    // The report is requested twice, because some errors and an interrupt make bash drop the rest of a line. The `&&`
    // keeps `set -e` from ending the shell.
    const auto report = "\\__cofferdam_report " + marker_.substr(0, marker_.size() - 1) + " \"$?\" && [[ 1 ]]\n";
    broken_ = broken_ || !write_all(commands_.get(), line + report + report);
    return !broken_;
}

void shell::interrupt() {
    // Removing the script stops a command that the shell has not started yet.
    if (!files_.empty()) {
        ::unlinkat(folder_.get(), files_.front().c_str(), 0);
    }
    if (alive_) {
        ::kill(pid_, abandon_signal);
        send({});
    }
}

void shell::read_reports() {
    std::array<char, 4096> buffer;
    const auto size = ::read(reports_.get(), buffer.data(), buffer.size());
    if (size == 0) {
        reports_.close();
    }
    received_.append(buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0);
    // Traps and earlier reports may write here too.
    for (auto position = received_.find(marker_); position != std::string::npos && !status_;
         position = received_.find(marker_, position + 1)) {
        const auto rest = std::string_view{received_}.substr(position + marker_.size());
        const auto end = rest.find_first_not_of("0123456789");
        opened_input_ = true;
        if (end != 0 && end != std::string_view::npos) {
            status_ = static_cast<int>(leading_number(rest).value_or(0));
            broken_ = broken_ || rest[end] != '.';
        }
    }
    received_.erase(0, received_.size() - std::min<std::size_t>(received_.size(), 100));
}

std::uint64_t shell::cpu_us() const {
    // The format is "pid (name) state ...". The 12th to 15th fields after the name are utime, stime, cutime and cstime.
    const auto text = read_short(proc_stat_);
    const auto fields = split(std::string_view{text}.substr(std::min(text.rfind(") "), text.size())), ' ');
    std::uint64_t ticks = 0;
    for (std::size_t i = 12; i <= 15 && i < fields.size(); ++i) {
        ticks += leading_number(fields[i]).value_or(0);
    }
    return ticks * 10'000;
}

} // namespace cofferdam::guest
