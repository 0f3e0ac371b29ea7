#include "guest/sandbox/shell.hpp"

#include <array>
#include <climits>
#include <csignal>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {
namespace {

constexpr const char* files_folder = "/dev/shm";
/// SIGRTMAX, which scripts have no use for.
constexpr int abandon_signal = 64;

// The report is "MARKER:STATUS." and leaves $? as it was. What it needs is first put right: in POSIX mode `unset` wins
// over any function. If that fails, an error message gives "MARKER:STATUS!" without the help of a builtin.
//
// Bash ignores SIGINT while it waits for a process that does not die of it. A trap runs after that wait.
constexpr std::string_view prologue =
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

std::string quoted(std::string_view text) {
    std::string word = "'";
    for (const char c : text) {
        word += c == '\'' ? std::string_view{"'\\''"} : std::string_view{&c, 1};
    }
    return word + '\'';
}

std::string text_of(const protocol::command& command, const script_text& script) {
    auto text = script.file() ? read_all(script.file()) : script.text();
    for (const auto& word : command.argv) {
        text += quoted(word) + ' ';
    }
    return text;
}

/// Sources `path` in the command's own directory and with its own variables, whose names the host has checked.
std::string wrapper_for(const protocol::command& command, const std::string& path) {
    std::string text = "\\builtin unset -f . && \\builtin enable . && ";
    if (!command.cwd.empty()) {
        std::array<char, PATH_MAX> workspace{};
        const bool relative = !command.cwd.starts_with('/') && ::getcwd(workspace.data(), workspace.size()) != nullptr;
        text += "\\builtin cd -- " + quoted(relative ? workspace.data() + ('/' + command.cwd) : command.cwd) + " && ";
    }
    for (const std::string_view variable : command.env) {
        const auto value = variable.find('=') + 1;
        text.append(variable.substr(0, value)).append(quoted(variable.substr(value))).append(" ");
    }
    // Through `builtin`, the variables would last for one command of the file.
    return text + "\\. " + path;
}

} // namespace

launched shell::start(const launcher& by, const process_tracker& all, const protocol::command& first,
                      std::uint64_t tag) {
    if (by.bash().empty()) {
        return failed_to_launch("a persistent shell needs bash in the image");
    }
    protocol::command bash;
    bash.argv = {by.bash(), "--norc", "--noprofile", "--noediting", "+o", "history", "-i"};
    bash.env = first.shell_env;
    bash.cwd = first.shell_cwd;
    bash.file_size_limit = first.file_size_limit;
    auto in = make_pipe();
    auto out = make_pipe();
    const descriptor null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
    auto child = by.launch(bash, {}, {in.read.get(), out.write.get(), null.get()}, tag);
    if (!child.failure) {
        pid_ = child.pid;
        alive_ = true;
        commands_ = std::move(in.write);
        reports_ = std::move(out.read);
        set_non_blocking(commands_.get());
        set_non_blocking(reports_.get());
        accounts_ = all.open(pid_, "stat");
        folder_ = open_for_reading(files_folder);
        prefix_ = ".cofferdam-" + std::to_string(tag % 1'000'000'000) + '-';
        write_all(commands_.get(), prologue);
    }
    return child;
}

std::string shell::new_name(const char* kind) {
    return files_.emplace_back(prefix_ + std::to_string(sent_) + '.' + kind);
}

std::optional<std::string> shell::make_file(const char* kind, std::string_view content) {
    const auto name = new_name(kind);
    const descriptor file{::openat(folder_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    return file && write_all(file.get(), content) ? std::optional{files_folder + ('/' + name)} : std::nullopt;
}

std::optional<std::string> shell::make_fifo(const char* kind, pipe_ends& ends) {
    const auto name = new_name(kind);
    // A command may have put something else there since.
    const auto open = [&](int mode) {
        return descriptor{::openat(folder_.get(), name.c_str(), mode | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
    };
    if (::mkfifoat(folder_.get(), name.c_str(), 0600) != 0) {
        return std::nullopt;
    }
    ends.read = open(O_RDONLY);
    ends.write = open(O_WRONLY);
    return ends.read && ends.write ? std::optional{files_folder + ('/' + name)} : std::nullopt;
}

void shell::remove_files() {
    for (const auto& name : std::exchange(files_, {})) {
        ::unlinkat(folder_.get(), name.c_str(), 0);
    }
}

void shell::release_readers() const {
    if (!files_.empty() && files_.back().ends_with(".in")) {
        const descriptor for_a_moment{
            ::openat(folder_.get(), files_.back().c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
    }
}

bool shell::begin(const protocol::command& command, const script_text& script, job::preparation& ready) {
    auto source = make_file("sh", text_of(command, script));
    if (source && (!command.cwd.empty() || !command.env.empty())) {
        source = make_file("env", wrapper_for(command, *source));
    }
    const auto out = source ? make_fifo("out", ready.out) : std::nullopt;
    const auto err = out ? make_fifo("err", ready.err) : std::nullopt;
    // The shell's own stderr is /dev/null. Each absolute path that it opens may cost a call to a FUSE daemon.
    const auto in = err && command.has_input ? make_fifo("in", ready.in) : "&2";
    if (!err || !in) {
        return false;
    }
    opened_input_ = false;
    const auto run = "\\builtin source " + *source;
    const auto outputs = " >>" + *out + " 2>>" + *err;
    // Until the shell has the FIFO open, what is written to it could be lost.
    const auto announce = "\\builtin printf " + prefix_ + std::to_string(sent_ + 1) + ":in; ";
    return send(command.has_input ? "{ " + announce + run + outputs + "; } <" + *in + "; "
                                  : run + " <" + *in + outputs + "; ");
}

bool shell::send(const std::string& line) {
    marker_ = prefix_ + std::to_string(++sent_) + ':';
    status_.reset();
    // Twice, since some errors and an interrupt make bash drop the rest of a line. With `&&`, `set -e` does not act.
    const auto report = "\\__cofferdam_report " + marker_.substr(0, marker_.size() - 1) + " \"$?\" && [[ 1 ]]\n";
    broken_ = broken_ || !write_all(commands_.get(), line + report + report);
    return !broken_;
}

void shell::interrupt() {
    // In case it has not begun.
    if (!files_.empty()) {
        ::unlinkat(folder_.get(), files_.front().c_str(), 0);
    }
    if (alive_) {
        ::kill(pid_, abandon_signal);
        send({});
    }
}

void shell::read_reports() {
    std::array<char, 4096> block;
    const auto size = ::read(reports_.get(), block.data(), block.size());
    if (size == 0) {
        reports_.close();
    }
    heard_.append(block.data(), size > 0 ? static_cast<std::size_t>(size) : 0);
    // Traps and earlier reports may write here too.
    for (auto at = heard_.find(marker_); at != std::string::npos && !status_; at = heard_.find(marker_, at + 1)) {
        const auto rest = std::string_view{heard_}.substr(at + marker_.size());
        const auto end = rest.find_first_not_of("0123456789");
        opened_input_ = true;
        if (end != 0 && end != std::string_view::npos) {
            status_ = static_cast<int>(leading_number(rest).value_or(0));
            broken_ = broken_ || rest[end] != '.';
        }
    }
    heard_.erase(0, heard_.size() - std::min<std::size_t>(heard_.size(), 100));
}

std::uint64_t shell::cpu_us() const {
    // "pid (name) state ...", with utime, stime, cutime and cstime as the 12th to 15th after the name.
    const auto text = read_short(accounts_);
    const auto fields = split(std::string_view{text}.substr(std::min(text.rfind(") "), text.size())), ' ');
    std::uint64_t ticks = 0;
    for (std::size_t i = 12; i <= 15 && i < fields.size(); ++i) {
        ticks += leading_number(fields[i]).value_or(0);
    }
    return ticks * 10'000;
}

} // namespace cofferdam::guest
