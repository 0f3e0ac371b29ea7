#include "policy/wrappers.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace cofferdam::policy {
namespace {

using word_list = std::span<const shell_word>;

/// A program that takes options, some operands, and then a command. Lists have a space around each item.
struct wrapper {
    std::string_view name;
    std::string_view flags = {};
    std::string_view valued = {}; ///< Options that take a value.
    std::size_t operands = 0;
    bool transparent = true;
    bool assigns = false; ///< NAME=value may come before the command.
};

// Any other option is unclear: it may take a value, or run something.
constexpr std::array wrappers{
    wrapper{.name = "builtin"},
    wrapper{.name = "busybox"},
    wrapper{.name = "command", .flags = " -p "},
    wrapper{.name = "doas", .flags = " -n ", .valued = " -u ", .transparent = false},
    wrapper{.name = "env",
            .flags = " - -i -0 -v --ignore-environment --null ",
            .valued = " -u -C --unset --chdir ",
            .assigns = true},
    wrapper{.name = "exec", .flags = " -c -l ", .valued = " -a "},
    wrapper{.name = "ionice", .flags = " -t ", .valued = " -c -n --class --classdata "},
    wrapper{.name = "nice", .valued = " -n --adjustment "},
    wrapper{.name = "nohup"},
    wrapper{.name = "setsid", .flags = " -c -f -w --ctty --fork --wait "},
    wrapper{.name = "stdbuf", .valued = " -i -o -e --input --output --error "},
    wrapper{.name = "sudo",
            .flags = " -E -H -n -k -S --preserve-env ",
            .valued = " -u -g --user --group ",
            .transparent = false,
            .assigns = true},
    wrapper{.name = "time", .flags = " -p -v -q -a --verbose ", .valued = " -f -o --format --output "},
    wrapper{.name = "timeout",
            .flags = " -v --foreground --preserve-status --verbose ",
            .valued = " -k -s --kill-after --signal ",
            .operands = 1},
    wrapper{.name = "xargs",
            .flags = " -0 -r -t -x --null --no-run-if-empty --verbose ",
            .valued = " -a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs ",
            .transparent = false},
};

bool listed(std::string_view list, std::string_view item) {
    return !contains(item, " ") && contains(list, ' ' + std::string{item} + ' ');
}

/// Such as /dev/stdin, /dev/fd/63 or /proc/self/fd/0.
bool may_be_stream(const shell_word& file) {
    const auto name = base_name(file.text());
    return name.starts_with("std") || name == "tty" || name.find_first_not_of("0123456789") == std::string::npos ||
           file.may_be("/dev/stdin") || file.may_be("/dev/fd/0") || file.known_start().starts_with("/dev/");
}

class unwrapper {
public:
    unwrapper(word_list words, shell_listener& listener, int depth)
        : name_(base_name(words.front().text())), rest_(words.subspan(1)), listener_(listener), depth_(depth + 1) {}

    bool unwrap() {
        if (listed(" bash sh dash ash ksh zsh rbash ", name_)) {
            return unwrap_shell();
        }
        if (const auto* known = std::ranges::find(wrappers, name_, &wrapper::name); known != wrappers.end()) {
            return unwrap(*known);
        }
        if (name_ == "eval") {
            unwrap_eval();
        } else if (name_ == "trap") {
            unwrap_trap();
        } else if (name_ == "find") {
            unwrap_find();
        } else if (name_ == "source" || name_ == ".") {
            take("--");
            check_script_file();
        } else if (listed(" export declare typeset local readonly ", name_)) {
            for (const auto& word : rest_) {
                listener_.on_assignment(word.text().substr(0, word.text().find_first_of("+=")));
            }
        } else if (!rest_.empty() && (listed(" alias enable fc ", name_) || (name_ == "hash" && sets_path()))) {
            listener_.on_unclear(quote(name_) + ", which changes what commands mean");
        }
        return false;
    }

private:
    const shell_word* take() {
        const auto* first = rest_.empty() ? nullptr : rest_.data();
        rest_ = rest_.subspan(rest_.empty() ? 0 : 1);
        return first;
    }

    bool take(std::string_view literal) { return !rest_.empty() && rest_.front().is(literal) && take() != nullptr; }

    /// Takes a word that is no command. If it could become several, the command might be among them.
    const shell_word* take_value() {
        const auto* value = take();
        if (value != nullptr && value->may_split()) {
            unclear_arguments();
        }
        return value;
    }

    /// Of `hash`, which does so with -p.
    [[nodiscard]] bool sets_path() const {
        return std::ranges::any_of(rest_, [](const auto& word) {
            return !word.known() || (word.text().starts_with('-') && contains(word.text(), "p"));
        });
    }

    void unclear_arguments() { listener_.on_unclear("the arguments of " + quote(name_)); }

    void read_script(const shell_word& script) {
        if (script.known()) {
            read_shell(script.text(), listener_, depth_);
        } else {
            listener_.on_unclear("a script that is put together when it runs");
            read_shell(std::string{script.known_start()} + "$unknown", listener_, depth_);
        }
    }

    void check_script_file() {
        const auto* file = take();
        if (file == nullptr || may_be_stream(*file)) {
            listener_.on_unclear("a shell that reads its commands from stdin, or from a file that is not named");
        }
    }

    bool unwrap_shell() {
        std::string letters;
        while (!take("--") && !take("-") && !rest_.empty() && rest_.front().known() &&
               rest_.front().text().find_first_of("-+") == 0) {
            const auto& option = take()->text();
            if (listed(" --version --help ", option)) {
                return false;
            }
            if (option.starts_with("--")) {
                if (!listed(" --login --noprofile --norc --posix --verbose ", option)) {
                    unclear_arguments();
                }
                continue;
            }
            letters += option;
            for (auto values = std::ranges::count(option, 'o') + std::ranges::count(option, 'O'); values > 0;
                 --values) {
                take_value();
            }
        }
        if (letters == "-n") {
            return false;
        }
        if (contains(letters, "s") || contains(letters, "i")) {
            listener_.on_unclear("a shell that reads its commands from stdin");
        }
        if (!contains(letters, "c") || rest_.empty()) {
            check_script_file();
            return false;
        }
        read_script(rest_.front());
        return true;
    }

    void unwrap_eval() {
        listener_.on_unclear("'eval'");
        take("--");
        std::string script;
        for (const auto& word : rest_) {
            script += (word.known() ? word.text() : "$unknown") + ' ';
        }
        read_shell(script, listener_, depth_);
    }

    void unwrap_trap() {
        take("--");
        if (!rest_.empty() && !take("-") && !take("-p") && !take("-l")) {
            read_script(rest_.front());
        }
    }

    /// `words`, with those that hold `marker` unknown.
    static std::vector<shell_word> with_unknown(word_list words, std::string_view marker) {
        std::vector<shell_word> command;
        for (const auto& word : words) {
            const auto at = word.known() ? word.text().find(marker) : std::string::npos;
            if (at == std::string::npos) {
                command.push_back(word);
            } else {
                command.emplace_back(word.text().substr(0, at)).add_unknown(false);
            }
        }
        return command;
    }

    void unwrap_find() {
        while (const auto* word = take()) {
            if (!word->known() || !listed(" -exec -execdir -ok -okdir ", word->text())) {
                continue;
            }
            const auto* start = rest_.data();
            std::size_t size = 0;
            while (!rest_.empty() && !take(";") && !(size > 0 && start[size - 1].is("{}") && take("+"))) {
                take();
                ++size;
            }
            if (size > 0) {
                listener_.on_command(with_unknown({start, size}, "{}"), depth_);
            }
        }
    }

    /// Takes one option and its value. False if it is not one of `known`'s.
    bool take_option(const wrapper& known) {
        const auto& option = take()->text();
        if (name_ == "xargs" && option == "-i") {
            marker_ = "{}";
            return true;
        }
        if (listed(known.flags, option) ||
            (name_ == "nice" && option.find_first_not_of("0123456789", 1) == std::string::npos)) {
            return true;
        }
        std::string name = option.substr(0, option.find('='));
        std::string attached = option.substr(name.size());
        if (!option.starts_with("--")) {
            std::size_t at = 1;
            while (at < option.size() && listed(known.flags, std::string{'-', option[at]})) {
                ++at;
            }
            if (at == option.size()) {
                return at > 1;
            }
            name = {'-', option[at]};
            attached = option.substr(at + 1);
        }
        if (!listed(known.valued, name)) {
            return false;
        }
        const auto* value = attached.empty() ? take_value() : nullptr;
        if (name == "-I") {
            marker_ = value != nullptr ? value->text() : attached;
        }
        return value == nullptr || value->known() || name != "-I";
    }

    bool unwrap(const wrapper& known) {
        if (name_ == "command") {
            take("-p");
        }
        if (take("--help") || take("--version") || (name_ == "command" && (take("-v") || take("-V")))) {
            return false;
        }
        while (!take("--") && !rest_.empty() && rest_.front().known_start().starts_with('-')) {
            if (!rest_.front().known() || !take_option(known)) {
                unclear_arguments();
                return false;
            }
        }
        for (std::size_t i = 0; i < known.operands; ++i) {
            take_value();
        }
        while (known.assigns && !rest_.empty() && contains(rest_.front().known_start(), "=")) {
            const auto& assignment = take_value()->text();
            listener_.on_assignment(assignment.substr(0, assignment.find('=')));
        }
        if (rest_.empty()) {
            return false;
        }
        if (name_ != "xargs") {
            listener_.on_command(rest_, depth_);
        } else if (marker_) {
            listener_.on_command(with_unknown(rest_, *marker_), depth_);
        } else {
            std::vector command(rest_.begin(), rest_.end());
            command.push_back(shell_word::anything());
            listener_.on_command(command, depth_);
        }
        return known.transparent;
    }

    std::string_view name_;
    word_list rest_;
    shell_listener& listener_;
    int depth_;
    std::optional<std::string> marker_; ///< What xargs replaces.
};

} // namespace

std::string_view base_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

bool look_through(word_list words, shell_listener& listener, int depth) {
    return unwrapper{words, listener, depth}.unwrap();
}

} // namespace cofferdam::policy
