// Judges a request by the rules of a policy file.

#include "base/background.hpp"
#include "base/text.hpp"
#include "policy/rule_book.hpp"
#include "policy/wrappers.hpp"

#include <algorithm>
#include <array>

namespace cofferdam::policy {
namespace {

using word_list = std::span<const shell_word>;

/// A request with more bytes than this is judged on a background thread, so that it does not block the event loop.
constexpr std::size_t max_inline_request_size = 8UL << 10U;

int strictness(verdict value) {
    return value == verdict::block ? 2 : static_cast<int>(value == verdict::require_approval);
}

/// Returns true if `path` is a bare name or is in a system folder, where no command can have put a program.
bool is_system_program(std::string_view path) {
    constexpr std::array system_folders{"",           "/bin/",           "/sbin/",          "/usr/bin/",
                                        "/usr/sbin/", "/usr/local/bin/", "/usr/local/sbin/"};
    return std::ranges::count(system_folders, path.substr(0, path.size() - base_name(path).size())) != 0;
}

enum class match_result { no, maybe, yes };

match_result match_rule(const rule& candidate, word_list words) {
    const auto& program = words.front().text();
    // A rule that restricts a program applies at any path. A rule that allows one applies only to the exact path in the
    // rule, or to a system program, since a file elsewhere could be anything under that name.
    const auto names_program = [&](const std::string& name) {
        return base_name(name) == base_name(program) && (candidate.verdict != verdict::allow || name == program ||
                                                         (is_system_program(name) && is_system_program(program)));
    };
    if (std::ranges::none_of(candidate.prefix.front(), names_program)) {
        return match_result::no;
    }
    auto match = match_result::yes;
    for (std::size_t i = 1; i < candidate.prefix.size(); ++i) {
        if (i == words.size() || std::ranges::none_of(candidate.prefix[i], [&](const auto& alternative) {
                return words[i].may_equal(alternative);
            })) {
            return match_result::no;
        }
        if (words[i].may_split()) {
            return match_result::maybe;
        }
        match = words[i].is_literal() ? match : match_result::maybe;
    }
    return match;
}

std::string quote_command(word_list words, std::size_t max_words) {
    std::string text;
    for (const auto& word : words.first(std::min(max_words, words.size()))) {
        text += (text.empty() ? "" : " ") + (word.is_literal() ? word.text().substr(0, 100) : "...");
    }
    return quote(text);
}

/// Applies the rules to each command that the shell reader reports, and keeps the strictest decision.
class rule_evaluator final : public shell_listener {
public:
    explicit rule_evaluator(const detail::rule_book& policy_file) : policy_file_(policy_file) {}

    [[nodiscard]] const decision& strictest_decision() const { return strictest_; }

    void on_command(word_list words, int depth) override {
        if (depth >= max_nesting_depth || !words.front().is_literal()) {
            on_unclear(depth >= max_nesting_depth ? "nesting that is too deep"
                                                  : "a command whose name is not written out");
            // The first word may expand to nothing, as in `$SUDO rm`, which makes the next word the command.
            if (depth < max_nesting_depth && words.size() > 1 && words.front().may_split()) {
                on_command(words.subspan(1), depth + 1);
            }
            return;
        }
        bool matched = false;
        for (const auto& candidate : policy_file_.rules) {
            const auto match = match_rule(candidate, words);
            if (match == match_result::yes) {
                matched = true;
                escalate(candidate.verdict, [&] {
                    return quote_command(words, candidate.prefix.size()) +
                           (candidate.reason.empty() ? "" : ": " + candidate.reason);
                });
            } else if (match == match_result::maybe) {
                // A possible match is never judged more strictly than a certain match.
                escalate(std::ranges::min(candidate.verdict, policy_file_.unclear_verdict, {}, strictness), [&] {
                    return cannot_judge("the arguments of " + quote_command(words, 1) + ", not written out");
                });
            }
        }
        const bool transparent =
            report_wrapped_commands(words, *this, depth) && is_system_program(words.front().text());
        if (!matched && !transparent) {
            escalate(policy_file_.default_verdict, [&] { return "no rule allows " + quote_command(words, 2); });
        }
    }

    void on_assignment(std::string_view name) override {
        if (name == "BASH_ENV" || name == "PS4" || name == "BASH_CMDS" || name == "BASH_ALIASES" ||
            name.starts_with("BASH_FUNC_")) {
            on_unclear("the variable " + quote(name) + ", which makes bash run other commands");
        }
    }

    void on_unclear(std::string_view construct) override {
        escalate(policy_file_.unclear_verdict, [&] { return cannot_judge(std::string{construct}); });
    }

private:
    static std::string cannot_judge(const std::string& construct) { return "the rules cannot judge " + construct; }

    template <class Explain>
    void escalate(verdict new_verdict, Explain explain) {
        if (strictness(new_verdict) > strictness(strictest_.verdict())) {
            strictest_ = new_verdict == verdict::block ? decision::block("blocked by policy: " + explain())
                                                       : decision::require_approval("approval required: " + explain());
        }
    }

    const detail::rule_book& policy_file_;
    decision strictest_ = decision::allow();
};

} // namespace

decision rules::judge(const request& req) const {
    const auto& settings = req.values();
    rule_evaluator evaluator{*rules_};
    if (settings.script) {
        read_shell(*settings.script, evaluator);
    } else if (!settings.argv.empty()) {
        const std::vector<shell_word> words(settings.argv.begin(), settings.argv.end());
        evaluator.on_command(words, 0);
    }
    for (const auto& [name, value] : settings.env) {
        evaluator.on_assignment(name);
    }
    return evaluator.strictest_decision();
}

awaitable<decision> rules::decide(const request& req) {
    auto size = req.values().script ? req.values().script->size() : 0;
    for (const auto& word : req.values().argv) {
        size += word.size() + 1;
    }
    if (size <= max_inline_request_size) {
        co_return judge(req);
    }
    decision judgement;
    const std::function<void()> evaluate = [&] { judgement = judge(req); };
    co_await offload(evaluate, effort::bulk);
    co_return judgement;
}

} // namespace cofferdam::policy
