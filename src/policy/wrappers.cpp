#include "policy/wrappers.hpp"

#include "base/text.hpp"
#include "policy/find_filter.hpp"
#include "policy/spaced_list.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace cofferdam::policy {
namespace {

using word_list = std::span<const shell_word>;

/// A program that takes options, some operands, and then a command. Its option lists have a space before and after each
/// option.
struct wrapper {
    std::string_view name;
    std::string_view flags = {};
    std::string_view value_options = {}; ///< Options that take a value.
    std::size_t operand_count = 0;
    bool transparent = true;
    bool accepts_assignments = false; ///< NAME=value may come before the command.
    bool in_version_1 = true;
};

// An option that is not listed here is reported as unclear, because it may take a value or run something.
constexpr std::array wrappers{
    wrapper{.name = "builtin"},
    wrapper{.name = "busybox"},
    wrapper{.name = "command", .flags = " -p "},
    wrapper{.name = "doas", .flags = " -n ", .value_options = " -u ", .transparent = false},
    wrapper{.name = "env",
            .flags = " - -i -0 -v --ignore-environment --null ",
            .value_options = " -u -C --unset --chdir ",
            .accepts_assignments = true},
    wrapper{.name = "exec", .flags = " -c -l ", .value_options = " -a "},
    wrapper{.name = "flock",
            .flags = " -e -F -n -o -s -u -x --close --exclusive --no-fork --nonblock --shared --unlock --verbose ",
            .value_options = " -E -w --conflict-exit-code --timeout --wait ",
            .operand_count = 1,
            .transparent = false,
            .in_version_1 = false},
    wrapper{.name = "ionice", .flags = " -t ", .value_options = " -c -n --class --classdata "},
    wrapper{.name = "nice", .value_options = " -n --adjustment "},
    wrapper{.name = "nohup"},
    wrapper{.name = "setsid", .flags = " -c -f -w --ctty --fork --wait "},
    wrapper{.name = "stdbuf", .value_options = " -i -o -e --input --output --error "},
    wrapper{.name = "sudo",
            .flags = " -E -H -n -k -S --preserve-env ",
            .value_options = " -u -g --user --group ",
            .transparent = false,
            .accepts_assignments = true},
    wrapper{.name = "taskset",
            .flags = " -a -c --all-tasks --cpu-list ",
            .operand_count = 1,
            .transparent = false,
            .in_version_1 = false},
    wrapper{.name = "time", .flags = " -p -v -q -a --verbose ", .value_options = " -f -o --format --output "},
    wrapper{.name = "timeout",
            .flags = " -v --foreground --preserve-status --verbose ",
            .value_options = " -k -s --kill-after --signal ",
            .operand_count = 1},
    wrapper{.name = "watch",
            .flags = " -b -c -d -e -g -p -t -w --chgexit --color --differences --errexit --no-title ",
            .value_options = " -n --interval ",
            .transparent = false,
            .in_version_1 = false},
    wrapper{.name = "xargs",
            .flags = " -0 -r -t -x --null --no-run-if-empty --verbose ",
            .value_options = " -a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs ",
            .transparent = false},
};

/// Returns true if `file` may name a stream, such as /dev/stdin, /dev/fd/63 or /proc/self/fd/0.
bool may_be_stream(const shell_word& file) {
    const auto name = base_name(file.text());
    return name.starts_with("std") || name == "tty" || name.find_first_not_of("0123456789") == std::string::npos ||
           file.may_equal("/dev/stdin") || file.may_equal("/dev/fd/0") || file.literal_prefix().starts_with("/dev/");
}

class unwrapper {
public:
    unwrapper(word_list words, shell_listener& listener, int depth)
        : program_(base_name(words.front().text())), remaining_(words.subspan(1)), listener_(listener),
          depth_(depth + 1) {}

    bool unwrap() {
        if (list_contains(" bash sh dash ash ksh zsh rbash ", program_)) {
            return unwrap_shell();
        }
        if (const auto* syntax = std::ranges::find(wrappers, program_, &wrapper::name); syntax != wrappers.end()) {
            return (syntax->in_version_1 || listener_.looks_inside()) && unwrap(*syntax);
        }
        if (program_ == "eval") {
            unwrap_eval();
        } else if (program_ == "trap") {
            unwrap_trap();
        } else if (program_ == "find") {
            unwrap_find();
        } else if (program_ == "source" || program_ == ".") {
            take("--");
            check_script_file();
        } else if (list_contains(" export declare typeset local readonly ", program_)) {
            for (const auto& word : remaining_) {
                listener_.on_assignment(word.text().substr(0, word.text().find_first_of("+=")));
            }
        } else if (!remaining_.empty() &&
                   (list_contains(" alias enable fc ", program_) || (program_ == "hash" && hash_sets_path()))) {
            listener_.on_unclear(quote(program_) + ", which changes what commands mean");
        }
        return false;
    }

private:
    const shell_word* take() {
        const auto* first = remaining_.empty() ? nullptr : remaining_.data();
        remaining_ = remaining_.subspan(remaining_.empty() ? 0 : 1);
        return first;
    }

    bool take(std::string_view literal) {
        return !remaining_.empty() && remaining_.front().equals(literal) && take() != nullptr;
    }

    /// Consumes a word that is not the command. If the word may split, it is reported as unclear, because the command
    /// might be among the resulting words.
    const shell_word* take_value() {
        const auto* value = take();
        if (value != nullptr && value->may_split()) {
            report_unclear_arguments();
        }
        return value;
    }

    /// Returns true if the arguments of `hash` may include -p, which sets the path of a command.
    [[nodiscard]] bool hash_sets_path() const {
        return std::ranges::any_of(remaining_, [](const auto& word) {
            return !word.is_literal() || (word.text().starts_with('-') && contains(word.text(), "p"));
        });
    }

    void report_unclear_arguments() { listener_.on_unclear("the arguments of " + quote(program_)); }

    void read_script(const shell_word& script) {
        if (script.is_literal()) {
            read_shell(script.text(), listener_, depth_);
        } else {
            listener_.on_unclear("a script that is put together when it runs");
            read_shell(std::string{script.literal_prefix()} + "$unknown", listener_, depth_);
        }
    }

    void check_script_file() {
        const auto* file = take();
        if (file == nullptr || may_be_stream(*file)) {
            listener_.on_unclear("a shell that reads its commands from stdin, or from a file that is not named");
        }
    }

    bool unwrap_shell() {
        std::string short_options;
        while (!take("--") && !take("-") && !remaining_.empty() && remaining_.front().is_literal() &&
               remaining_.front().text().find_first_of("-+") == 0) {
            const auto& option = take()->text();
            if (list_contains(" --version --help ", option)) {
                return false;
            }
            if (option.starts_with("--")) {
                if (!list_contains(" --login --noprofile --norc --posix --verbose ", option)) {
                    report_unclear_arguments();
                }
                continue;
            }
            short_options += option;
            for (auto value_count = std::ranges::count(option, 'o') + std::ranges::count(option, 'O'); value_count > 0;
                 --value_count) {
                take_value();
            }
        }
        if (short_options == "-n") {
            return false;
        }
        if (contains(short_options, "s") || contains(short_options, "i")) {
            listener_.on_unclear("a shell that reads its commands from stdin");
        }
        if (!contains(short_options, "c") || remaining_.empty()) {
            check_script_file();
            return false;
        }
        read_script(remaining_.front());
        return true;
    }

    void unwrap_eval() {
        listener_.on_unclear("'eval'");
        take("--");
        read_words_as_script();
    }

    void read_words_as_script() {
        std::string script;
        for (const auto& word : remaining_) {
            script += (word.is_literal() ? word.text() : "$unknown") + ' ';
        }
        read_shell(script, listener_, depth_);
    }

    void unwrap_trap() {
        take("--");
        if (!remaining_.empty() && !take("-") && !take("-p") && !take("-l")) {
            read_script(remaining_.front());
        }
    }

    /// Returns a copy of `words` in which `names` stand for `placeholder`. A word that has more than the placeholder is
    /// unknown from that point on, and so is each one if there are no names.
    static std::vector<shell_word> fill_placeholders(word_list words, std::string_view placeholder,
                                                     std::optional<std::vector<shell_word>> names) {
        std::vector<shell_word> command;
        for (const auto& word : words) {
            const auto position = word.is_literal() ? word.text().find(placeholder) : std::string::npos;
            if (position == std::string::npos) {
                command.push_back(word);
            } else if (names && word.equals(placeholder) && !command.empty()) {
                command.insert(command.end(), names->begin(), names->end());
                names.reset();
            } else {
                command.emplace_back(word.text().substr(0, position)).add_unknown(false);
            }
        }
        return command;
    }

    /// Consumes the command of an action such as `-exec`, and its terminator.
    word_list take_find_action() {
        const auto* start = remaining_.data();
        std::size_t size = 0;
        while (!remaining_.empty() && !take(";") && !(size > 0 && start[size - 1].equals("{}") && take("+"))) {
            take();
            ++size;
        }
        return {start, size};
    }

    void unwrap_find() {
        auto* const pipeline = listener_.names_in_pipeline();
        find_filter filter{remaining_};
        int actions_left = 16; // The files of further actions count as unknown, which bounds the work.
        const auto found = [&] {
            return pipeline != nullptr && --actions_left >= 0 ? std::optional{filter.files()} : std::nullopt;
        };
        bool writes_only_names = true;
        while (const auto* word = take()) {
            filter.read(*word, remaining_.empty() ? nullptr : remaining_.data());
            if (word->equals("-delete") && pipeline != nullptr) {
                const std::array removal{shell_word{"rm"}, shell_word{"-r"}, shell_word{"{}"}};
                listener_.on_command(fill_placeholders(removal, "{}", found()), depth_);
            } else if (word->is_literal() && list_contains(" -exec -execdir -ok -okdir ", word->text())) {
                writes_only_names = false;
                if (const auto action = take_find_action(); !action.empty()) {
                    listener_.on_command(fill_placeholders(action, "{}", found()), depth_);
                }
            }
            writes_only_names = writes_only_names && !word->equals("-printf");
        }
        if (pipeline != nullptr && writes_only_names) {
            pipeline->written = filter.printed();
        }
    }

    /// Returns what `xargs` reads, or nothing if that counts as unknown.
    std::optional<std::vector<shell_word>> xargs_input() {
        const auto* pipeline = listener_.names_in_pipeline();
        if (pipeline == nullptr) {
            return std::nullopt;
        }
        // A list from elsewhere, as from `ls`, may well name every file of the folder.
        shell_word every_file;
        every_file.add_wildcard();
        return pipeline->piped && !reads_file_ ? pipeline->piped : std::vector{shell_word::any_operands(), every_file};
    }

    /// Consumes one option and its value. Returns false if `syntax` does not list the option.
    bool take_option(const wrapper& syntax) {
        const auto& option = take()->text();
        if (program_ == "xargs" && option == "-i") {
            placeholder_ = "{}";
            return true;
        }
        if (list_contains(syntax.flags, option) ||
            (program_ == "nice" && option.find_first_not_of("0123456789", 1) == std::string::npos)) {
            return true;
        }
        std::string name = option.substr(0, option.find('='));
        std::string attached_value = option.substr(name.size());
        if (!option.starts_with("--")) {
            std::size_t position = 1;
            while (position < option.size() && list_contains(syntax.flags, std::string{'-', option[position]})) {
                ++position;
            }
            if (position == option.size()) {
                return position > 1;
            }
            name = {'-', option[position]};
            attached_value = option.substr(position + 1);
        }
        if (!list_contains(syntax.value_options, name)) {
            return false;
        }
        const auto* value = attached_value.empty() ? take_value() : nullptr;
        reads_file_ = reads_file_ || name == "-a" || name == "--arg-file";
        if (name == "-I") {
            placeholder_ = value != nullptr ? value->text() : attached_value;
        }
        return value == nullptr || value->is_literal() || name != "-I";
    }

    bool unwrap(const wrapper& syntax) {
        if (program_ == "command") {
            take("-p");
        }
        if (take("--help") || take("--version") || (program_ == "command" && (take("-v") || take("-V")))) {
            return false;
        }
        while (!take("--") && !remaining_.empty() && remaining_.front().literal_prefix().starts_with('-')) {
            if (!remaining_.front().is_literal() || !take_option(syntax)) {
                report_unclear_arguments();
                return false;
            }
        }
        for (std::size_t i = 0; i < syntax.operand_count; ++i) {
            take_value();
        }
        while (syntax.accepts_assignments && !remaining_.empty() &&
               contains(remaining_.front().literal_prefix(), "=")) {
            const auto& assignment = take_value()->text();
            listener_.on_assignment(assignment.substr(0, assignment.find('=')));
        }
        if (remaining_.empty()) {
            return false;
        }
        if (program_ == "watch") {
            read_words_as_script();
        } else if (program_ == "flock" && remaining_.size() > 1 && (take("-c") || take("--command"))) {
            read_script(remaining_.front());
        } else if (program_ != "xargs") {
            listener_.on_command(remaining_, depth_);
        } else if (placeholder_) {
            listener_.on_command(fill_placeholders(remaining_, *placeholder_, xargs_input()), depth_);
        } else {
            std::vector command(remaining_.begin(), remaining_.end());
            const auto input = xargs_input().value_or(std::vector{shell_word::any_words()});
            command.insert(command.end(), input.begin(), input.end());
            listener_.on_command(command, depth_);
        }
        return syntax.transparent;
    }

    std::string_view program_;
    word_list remaining_;
    shell_listener& listener_;
    int depth_;
    std::optional<std::string> placeholder_; ///< The text that xargs replaces with its input.
    bool reads_file_ = false;                ///< Whether that input is not its stdin.
};

} // namespace

std::string_view base_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

bool report_wrapped_commands(word_list words, shell_listener& listener, int depth) {
    return unwrapper{words, listener, depth}.unwrap();
}

} // namespace cofferdam::policy
