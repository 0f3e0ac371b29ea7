#include "guest/sandbox/shell_script.hpp"

#include <array>
#include <climits>

#include <unistd.h>

// Two forms recur in this code:
//
// - `COMMAND && [[ 1 ]]` keeps the status of COMMAND from ending the shell under `set -e`, or running its ERR trap.
// - `builtin source` and `builtin eval` leave `set -e` and the ERR trap in force for the code that they run, even on
// the
//   left of `&&`. Plain `source` and `eval` would suspend both.

namespace cofferdam::guest {
namespace {

// BASH_SOURCE refers to a read-only array, which bash maintains and no command can unset. Before 4.3 bash has no such
// references, and BASH_SOURCE then names the command file.
//
// `__cofferdam_whole` checks that the shell can run another command. That takes the command file, which is descriptor
// 10, and descriptors up to 13, where bash keeps that file and its own streams meanwhile.
//
// `__cofferdam_report` prints the report. If a command has disabled or shadowed the builtins that the shell needs, it
// restores them first: in POSIX mode, `unset` takes precedence over any function. If that fails, it provokes an error
// message that contains the report, which needs no builtin.
//
// `__cofferdam_find_startup` turns the value of BASH_ENV into a path as bash does, and fails if there is no such file.
//
// `__cofferdam_flag_i` changes whether $- contains "i". Bash refuses `set +i`, but accepts that letter after an "o".
//
// The trap turns `abandon_signal` into SIGINT. Bash ignores a SIGINT that arrives while it waits for a process that
// does not die of it, whereas a trap runs after that wait.
constexpr std::string_view shell_definitions =
    R"sh(set +H +m +o history; unset HISTFILE MAILCHECK BASH_SOURCE; shopt -u promptvars; PS1= PS2= BASH_ARGV0=bash
declare -ar __cofferdam_sources=()
declare -n BASH_SOURCE=__cofferdam_sources || BASH_SOURCE=()
__cofferdam_startup=${BASH_ENV-}
__cofferdam_whole() {
    [[ $- != *r* && ! -o onecmd ]] 13<&10 &&
        builtin enable source eval declare unset return printf false && ! builtin false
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
__cofferdam_return() { builtin return "$1"; }
__cofferdam_find_startup() {
    __cofferdam_startup=
    builtin eval "__cofferdam_file=\"$1\"" || builtin return
    case $__cofferdam_file in
    \~*/*) builtin eval "__cofferdam_file=${__cofferdam_file%%/*}/\${__cofferdam_file#*/}" ;;
    */*) ;;
    ?*) __cofferdam_file=./$__cofferdam_file ;;
    esac
    [[ ! -o posix && -e $__cofferdam_file ]]
}
__cofferdam_flag_i() { builtin set "$1oi" ignoreeof +o ignoreeof || [[ 1 ]]; }
readonly -f __cofferdam_{whole,report,return,find_startup,flag_i}
trap '\builtin trap - INT; \builtin kill -INT $$' 64
)sh";

std::string shell_quote(std::string_view text) {
    std::string word = "'";
    for (const char c : text) {
        word += c == '\'' ? std::string_view{"'\\''"} : std::string_view{&c, 1};
    }
    return word + '\'';
}

/// Returns what `printf %b` turns into `bytes`, since no word of bash can hold a NUL.
std::string with_escapes(std::string_view bytes) {
    std::string text;
    for (const char c : bytes) {
        text += c == '\0' ? std::string{"\\0000"} : std::string(c == '\\' ? 2 : 1, c);
    }
    return text;
}

/// Returns code that reads the startup file that `variable` names, if there is one, and leaves $? at 0. As under
/// `bash -c`, the file does not see an interactive shell, and shares the command's streams.
std::string read_startup_file(const std::string& variable, const std::string& outputs) {
    return R"(if \__cofferdam_find_startup "${)" + variable +
           R"(-}"; then \__cofferdam_flag_i +; \builtin source -- "$__cofferdam_file")" + outputs +
           R"( && [[ 1 ]]; \__cofferdam_flag_i -; fi; )";
}

/// Returns code that runs `code` with the command's own variables, and then leaves the command file. The host has
/// checked the names of the variables.
std::string with_variables(const protocol::command& command, std::string code, const std::string& outputs) {
    std::string text = "\\builtin unset -f eval && ";
    for (const std::string_view variable : command.env) {
        const auto value_start = variable.find('=') + 1;
        text.append(variable.substr(0, value_start)).append(shell_quote(variable.substr(value_start))).append(" ");
        if (variable.starts_with("BASH_ENV=")) {
            code.insert(0, read_startup_file("BASH_ENV", outputs));
        }
    }
    // If `eval` were called through `builtin`, the variables would last for only one command of the code. `return`
    // keeps `set -e` from seeing the status of this `eval`.
    return text + "\\eval " + shell_quote(code + R"(; \builtin return "$?")");
}

std::string absolute_folder(const std::string& cwd) {
    std::array<char, PATH_MAX> workspace{};
    const bool relative = !cwd.starts_with('/') && ::getcwd(workspace.data(), workspace.size()) != nullptr;
    return relative ? workspace.data() + ('/' + cwd) : cwd;
}

} // namespace

std::string shell_prologue(int command_fd) {
    return "exec 10<&" + std::to_string(command_fd) + "-\n" + std::string{shell_definitions};
}

std::string shell_command_file(const protocol::command& command, std::string_view script,
                               const shell_command_context& context) {
    std::string text{command.argv.empty() ? script : ""};
    for (const auto& word : command.argv) {
        text += shell_quote(word) + ' ';
    }
    if (!command.argv.empty() && !script.empty()) {
        text += "3< <(\\builtin printf %b " + shell_quote(with_escapes(script)) + ')';
    }
    // Only the commands that run the user's code get these streams, so that `set -x` shows nothing else.
    const auto outputs = " >>" + context.out_path + " 2>>" + context.err_path;
    auto code = "\\builtin eval -- " + shell_quote(text) + outputs + " && [[ 1 ]]";
    if (context.last_status != 0) {
        code.insert(0, "\\__cofferdam_return " + std::to_string(context.last_status) + " && [[ 1 ]]; ");
    }
    if (!command.env.empty()) {
        code = with_variables(command, std::move(code), outputs);
    }
    if (!command.cwd.empty()) {
        code = "\\builtin cd -- " + shell_quote(absolute_folder(command.cwd)) + outputs + " && { " + code + "; }";
    }
    // The shell announces that it has opened the FIFO, because input that is written before then could be lost.
    const bool has_input = !context.in_path.empty();
    const auto announce = has_input ? "\\builtin printf " + context.input_marker + "; " : "";
    // The variable is empty once the shell has begun to read the file.
    const auto startup = context.may_be_first ? read_startup_file("__cofferdam_startup", outputs) : "";
    // Without input, stdin is a copy of the shell's own stderr, which is /dev/null. That saves opening an absolute
    // path, which may cost a call to a FUSE daemon. The code starts on the first line, from which bash counts LINENO.
    return "{ \\builtin declare -n BASH_SOURCE=__cofferdam_sources || [[ 1 ]]; " + announce + startup + code +
           "; } 10<&- <" + (has_input ? context.in_path : "&2");
}

std::string_view shell_run_request() {
    // Without BASH_SOURCE, bash has nowhere to record the file's name.
    return R"(! \builtin unset -n BASH_SOURCE; \builtin source /proc/self/fd/10 && [[ 1 ]]; )";
}

std::string shell_report_request(std::string_view name) {
    // The report is requested twice, because some errors and an interrupt make bash drop the rest of a line.
    const auto report = "\\__cofferdam_report " + std::string{name} + " \"$?\" && [[ 1 ]]\n";
    return report + report;
}

} // namespace cofferdam::guest
