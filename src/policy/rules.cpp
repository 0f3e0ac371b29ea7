// Judges a request by the rules of a policy file.

#include "base/background.hpp"
#include "base/text.hpp"
#include "policy/argument.hpp"
#include "policy/reasons.hpp"
#include "policy/rule_book.hpp"
#include "policy/wrappers.hpp"

#include <boost/algorithm/string/join.hpp>

#include <algorithm>
#include <array>
#include <sstream>

namespace cofferdam::policy {
namespace {

using word_list = std::span<const shell_word>;

/// A request with more bytes than this is judged on a background thread, so that it does not block the event loop.
constexpr std::size_t max_inline_request_size = 8UL << 10U;

int strictness(verdict value) {
    return value == verdict::block ? 2 : static_cast<int>(value == verdict::require_approval);
}

std::size_t command_size(const request& req) {
    auto size = req.values().script ? req.values().script->size() : 0;
    for (const auto& word : req.values().argv) {
        size += word.size() + 1;
    }
    return size;
}

/// Returns how many of a command's words to quote in the reason of a rule that it matches.
std::size_t words_that_show_match(const rule& matched, word_list words) {
    const auto named = words.first(matched.words.size());
    return matched.is_prefix || (matched.with.empty() && std::ranges::none_of(named, is_written_option)) ? named.size()
                                                                                                         : 8;
}

std::string quote_command(word_list words, std::size_t max_words) {
    std::string text;
    for (const auto& word : words.first(std::min(max_words, words.size()))) {
        const auto shown = word.has_only_wildcards() ? word.pattern() : "...";
        text += (text.empty() ? "" : " ") + (word.is_literal() ? word.text() : shown).substr(0, 100);
    }
    return quote(text);
}

/// Applies the rules to each command that the shell reader reports, and keeps the strictest decision.
class rule_evaluator final : public shell_listener {
public:
    rule_evaluator(const detail::rule_book& policy_file, std::size_t request_size)
        : policy_file_(policy_file),
          budget_(policy_file.looks_inside ? (16 * request_size) + (64UL << 10U) : SIZE_MAX) {}

    [[nodiscard]] const decision& strictest_decision() const { return strictest_; }

    void on_command(word_list words, int depth) override {
        found_.written.reset();
        for (const auto& word : words) {
            budget_ -= std::min(budget_, word.text().size() + 4);
        }
        if (depth >= max_nesting_depth || budget_ == 0) {
            on_unreadable("nesting that is too deep");
        } else if (words.front().is_literal()) {
            judge_command(words, depth);
        } else {
            judge_command_of_unknown_program(words, depth);
        }
        found_.piped.reset();
    }

    void on_output_file(std::string_view symbol, const shell_word& file) override {
        // Only a `command` rule that names the symbol applies, so neither a wildcard for programs nor the default does.
        const std::array words{shell_word{symbol}, file};
        for (const auto* candidate : policy_file_.rules.candidates(words)) {
            if (!candidate->is_prefix && std::ranges::count(candidate->words.front(), symbol) != 0) {
                apply(*candidate, words);
            }
        }
    }

    /// Judges an action or a file operation. Only a rule that names it applies, so neither a wildcard for programs nor
    /// the default does.
    void on_action(word_list words) {
        for (const auto* candidate : policy_file_.rules.candidates(words)) {
            if (std::ranges::count(candidate->words.front(), words.front().text()) != 0) {
                apply(*candidate, words);
            }
        }
    }

    void on_substitution() override {
        if (!policy_file_.looks_inside) {
            on_unclear("a command substitution");
        }
    }

    void on_pipe() override { found_.piped = std::exchange(found_.written, std::nullopt); }
    [[nodiscard]] bool looks_inside() const override { return policy_file_.looks_inside; }
    found_names* names_in_pipeline() override { return policy_file_.looks_inside ? &found_ : nullptr; }

    void on_assignment(std::string_view name) override {
        if (name == "BASH_ENV" || name == "PS4" || name == "BASH_CMDS" || name == "BASH_ALIASES" ||
            name.starts_with("BASH_FUNC_")) {
            on_unclear("the variable " + quote(name) + ", which makes bash run other commands");
        }
    }

    void on_unclear(std::string_view construct) override {
        escalate(policy_file_.unclear_verdict, [&] { return cannot_judge(std::string{construct}); });
    }

    void on_unreadable(std::string_view construct) override {
        partly_unread_ = true;
        on_unclear(construct);
    }

    /// If a part of `text` could not be read, applies the blocks that may be meant for it. Otherwise an approval of the
    /// unclear part would also let through what must never run.
    void block_in_unread(std::string_view text) {
        if (partly_unread_ && strictest_.verdict() != verdict::block) {
            split_loosely(text, [this](word_list words) { apply_blocks(words); });
        }
    }

    /// Judges a file that goes with a run as the file operation that it is.
    void on_attached_file(std::string_view operation, std::string_view path) {
        const std::array words{shell_word{operation}, shell_word{path}};
        on_action(words);
    }

private:
    /// Any of the words may begin a command, after a wrapper or a construct that was not understood.
    void apply_blocks(word_list words) {
        constexpr std::size_t longest_command = 64;
        for (std::size_t first = 0; first < words.size(); ++first) {
            const auto command = words.subspan(first, std::min(longest_command, words.size() - first));
            bool matched = false;
            for (const auto* candidate : policy_file_.rules.candidates(command)) {
                if (match_rule(*candidate, command) == match_result::yes) {
                    matched = candidate->verdict != verdict::block || apply(*candidate, command);
                }
            }
            if (first == 0 && !matched && policy_file_.default_verdict == verdict::block) {
                escalate(verdict::block, [&] { return "no rule allows " + quote_command(command, 2); });
            }
        }
    }

    /// Applies one rule, and returns whether it certainly matches.
    bool apply(const rule& candidate, word_list words) {
        const auto match = match_rule(candidate, words);
        const auto with_reason = [&](const std::string& text, const char* link) {
            return candidate.reason.empty() ? text : text + link + printable(candidate.reason);
        };
        if (match == match_result::yes) {
            const auto shown = words_that_show_match(candidate, words);
            escalate(candidate.verdict, [&] { return with_reason(quote_command(words, shown), ": "); });
        } else if (match == match_result::maybe) {
            // A possible match is never judged more strictly than a certain match.
            const auto unclear = candidate.unclear_verdict.value_or(policy_file_.unclear_verdict);
            escalate(std::ranges::min(candidate.verdict, unclear, {}, strictness), [&] {
                return with_reason(cannot_judge("the arguments of " + quote_command(words, 1) + ", not written out"),
                                   "; it may be that ");
            });
        }
        return match == match_result::yes;
    }

    void judge_command(word_list words, int depth) {
        bool matched = false;
        for (const auto* candidate : policy_file_.rules.candidates(words)) {
            matched = apply(*candidate, words) || matched;
        }
        const bool transparent =
            report_wrapped_commands(words, *this, depth) && is_system_program(words.front().text());
        if (!matched && !transparent) {
            escalate(policy_file_.default_verdict, [&] { return "no rule allows " + quote_command(words, 2); });
        }
    }

    void judge_command_of_unknown_program(word_list words, int depth) {
        const auto known_end = words.front().literal_suffix();
        if (policy_file_.looks_inside && contains(known_end, "/")) {
            // Only the folder is unknown, as in "$HOME/bin/tool".
            std::vector command(words.begin(), words.end());
            command.front() = shell_word{".../" + std::string{base_name(known_end)}};
            judge_command(command, depth);
            return;
        }
        on_unclear("a command whose name is not written out");
        // The first word may expand to nothing, as in `$SUDO rm`, which makes the next word the command.
        if (words.size() > 1 && words.front().may_split()) {
            on_command(words.subspan(1), depth + 1);
        }
    }

    static std::string cannot_judge(const std::string& construct) {
        return std::string{cannot_judge_reason} + construct;
    }

    template <class Explain>
    void escalate(verdict new_verdict, Explain explain) {
        if (strictness(new_verdict) > strictness(strictest_.verdict())) {
            strictest_ = new_verdict == verdict::block ? decision::block("blocked by policy: " + explain())
                                                       : decision::require_approval("approval required: " + explain());
        }
    }

    const detail::rule_book& policy_file_;
    /// The bytes of commands that may still be judged. `find` can make those many times more than the script has.
    std::size_t budget_;
    decision strictest_ = decision::allow();
    found_names found_;
    bool partly_unread_ = false;
};

/// Judges the lines of a cell that an interpreter gives to `sh` or to pip. Text in a string may look the same.
void read_shell_lines(const std::string& source, rule_evaluator& evaluator) {
    std::istringstream lines{source};
    for (std::string line; std::getline(lines >> std::ws, line);) {
        if (line.starts_with("%pip ") ||
            (line.starts_with('!') && !line.starts_with("!=") && !line.starts_with("!["))) {
            read_shell(std::string_view{line}.substr(1), evaluator);
        }
    }
}

} // namespace

decision rules::judge(const request& req) const {
    const auto& settings = req.values();
    rule_evaluator evaluator{*rules_, command_size(req)};
    if (settings.script) {
        read_shell(*settings.script, evaluator);
        evaluator.block_in_unread(*settings.script);
    } else if (!settings.argv.empty()) {
        const std::vector<shell_word> words(settings.argv.begin(), settings.argv.end());
        evaluator.on_command(words, 0);
        if (!settings.interpreter.empty()) {
            read_shell_lines(settings.argv.back(), evaluator);
        }
        evaluator.block_in_unread(boost::algorithm::join(settings.argv, " "));
    }
    for (const auto& [source, folder] : settings.files.copied_in) {
        evaluator.on_attached_file("copy_in", folder);
    }
    for (const auto& [path, content] : settings.files.written) {
        evaluator.on_attached_file("write_file", path);
    }
    for (const auto& path : settings.files.collected) {
        evaluator.on_attached_file("read_file", path);
    }
    for (const auto& [source, folder] : settings.files.copied_out) {
        evaluator.on_attached_file("copy_out", source);
    }
    for (const auto& [name, value] : settings.env) {
        evaluator.on_assignment(name);
    }
    return evaluator.strictest_decision();
}

const std::vector<std::string>& rules::warnings() const {
    return rules_->warnings;
}

awaitable<decision> rules::decide(const request& req) {
    if (command_size(req) <= max_inline_request_size) {
        co_return judge(req);
    }
    decision judgement;
    const std::function<void()> evaluate = [&] { judgement = judge(req); };
    co_await offload(evaluate, effort::bulk);
    co_return judgement;
}

awaitable<decision> rules::decide_action(action /*what*/, const request& req) {
    co_return judge_action(req);
}

decision rules::judge_action(const request& req) const {
    const std::vector<shell_word> words(req.values().argv.begin(), req.values().argv.end());
    rule_evaluator evaluator{*rules_, command_size(req)};
    if (!words.empty()) {
        evaluator.on_action(words);
    }
    return evaluator.strictest_decision();
}

} // namespace cofferdam::policy
