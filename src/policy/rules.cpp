// Judging a request by the rules.

#include "policy/rule_book.hpp"
#include "policy/wrappers.hpp"
#include "support/background.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>

namespace cofferdam::policy {
namespace {

using word_list = std::span<const shell_word>;

/// A longer request is judged off the loop.
constexpr std::size_t longest_on_the_loop = 8UL << 10U;

int strictness(verdict value) {
    return value == verdict::block ? 2 : static_cast<int>(value == verdict::require_approval);
}

/// A command cannot have put a program there.
bool is_system_program(std::string_view path) {
    constexpr std::array folders{"",           "/bin/",           "/sbin/",          "/usr/bin/",
                                 "/usr/sbin/", "/usr/local/bin/", "/usr/local/sbin/"};
    return std::ranges::count(folders, path.substr(0, path.size() - base_name(path).size())) != 0;
}

enum class match { no, perhaps, yes };

match match_rule(const rule& one, word_list words) {
    const auto& program = words.front().text();
    // What is forbidden is so at any path; what is allowed, only where it is what its name says.
    const auto names_program = [&](const std::string& name) {
        return base_name(name) == base_name(program) && (one.verdict != verdict::allow || name == program ||
                                                         (is_system_program(name) && is_system_program(program)));
    };
    if (std::ranges::none_of(one.prefix.front(), names_program)) {
        return match::no;
    }
    auto found = match::yes;
    for (std::size_t i = 1; i < one.prefix.size(); ++i) {
        if (i == words.size() ||
            std::ranges::none_of(one.prefix[i], [&](const auto& wanted) { return words[i].may_be(wanted); })) {
            return match::no;
        }
        if (words[i].may_split()) {
            return match::perhaps;
        }
        found = words[i].known() ? found : match::perhaps;
    }
    return found;
}

std::string describe(word_list words, std::size_t count) {
    std::string text;
    for (const auto& word : words.first(std::min(count, words.size()))) {
        text += (text.empty() ? "" : " ") + (word.known() ? word.text().substr(0, 100) : "...");
    }
    return quote(text);
}

class trial final : public shell_listener {
public:
    explicit trial(const detail::rule_book& book) : book_(book) {}

    [[nodiscard]] const decision& outcome() const { return strictest_; }

    void on_command(word_list words, int depth) override {
        if (depth >= deepest_nesting || !words.front().known()) {
            on_unclear(depth >= deepest_nesting ? "nesting that is too deep"
                                                : "a command whose name is not written out");
            // The expansion may come to nothing, as in `$SUDO rm`.
            if (depth < deepest_nesting && words.size() > 1 && words.front().may_split()) {
                on_command(words.subspan(1), depth + 1);
            }
            return;
        }
        bool matched = false;
        for (const auto& one : book_.rules) {
            const auto found = match_rule(one, words);
            if (found == match::yes) {
                matched = true;
                raise(one.verdict, [&] {
                    return describe(words, one.prefix.size()) + (one.reason.empty() ? "" : ": " + one.reason);
                });
            } else if (found == match::perhaps) {
                // No stricter than if it did match.
                raise(std::ranges::min(one.verdict, book_.if_unclear, {}, strictness),
                      [&] { return cannot_judge("the arguments of " + describe(words, 1) + ", not written out"); });
            }
        }
        const bool transparent = look_through(words, *this, depth) && is_system_program(words.front().text());
        if (!matched && !transparent) {
            raise(book_.by_default, [&] { return "no rule allows " + describe(words, 2); });
        }
    }

    void on_assignment(std::string_view name) override {
        if (name == "BASH_ENV" || name == "PS4" || name == "BASH_CMDS" || name == "BASH_ALIASES" ||
            name.starts_with("BASH_FUNC_")) {
            on_unclear("the variable " + quote(name) + ", which makes bash run other commands");
        }
    }

    void on_unclear(std::string_view what) override {
        raise(book_.if_unclear, [&] { return cannot_judge(std::string{what}); });
    }

private:
    static std::string cannot_judge(const std::string& what) { return "the rules cannot judge " + what; }

    template <class Explain>
    void raise(verdict to, Explain explain) {
        if (strictness(to) > strictness(strictest_.verdict())) {
            strictest_ = to == verdict::block ? decision::block("blocked by policy: " + explain())
                                              : decision::require_approval("approval required: " + explain());
        }
    }

    const detail::rule_book& book_;
    decision strictest_ = decision::allow();
};

} // namespace

decision rules::judge(const request& asked) const {
    const auto& values = asked.values();
    trial hearing{*book_};
    if (values.script) {
        read_shell(*values.script, hearing);
    } else if (!values.argv.empty()) {
        const std::vector<shell_word> words(values.argv.begin(), values.argv.end());
        hearing.on_command(words, 0);
    }
    for (const auto& [name, value] : values.env) {
        hearing.on_assignment(name);
    }
    return hearing.outcome();
}

awaitable<decision> rules::decide(const request& asked) {
    auto size = asked.values().script ? asked.values().script->size() : 0;
    for (const auto& word : asked.values().argv) {
        size += word.size() + 1;
    }
    if (size <= longest_on_the_loop) {
        co_return judge(asked);
    }
    decision answer;
    const std::function<void()> work = [&] { answer = judge(asked); };
    co_await offload(work, effort::bulk);
    co_return answer;
}

} // namespace cofferdam::policy
