#include "policy/rule_warnings.hpp"

#include "base/text.hpp"
#include "policy/spaced_list.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <array>

namespace cofferdam::policy {
namespace {

bool has_any(std::string_view word, std::string_view characters) {
    return word.find_first_of(characters) != std::string_view::npos;
}

/// What is wrong with any word of a rule.
const char* fault_of_word(const std::string& word) {
    // The starts of no-break and zero-width spaces, and of typographic dashes and quotes, in UTF-8.
    constexpr std::array lookalikes{"\xC2\xA0",     "\xC2\xAD",     "\xE2\x80",    "\xE2\x81",
                                    "\xE2\x88\x92", "\xE3\x80\x80", "\xEF\xBB\xBF"};
    if (word.empty()) {
        return "is empty";
    }
    if (has_any(word, " \t\r\n")) {
        return "has white space, and so matches only one quoted word; give each word by itself";
    }
    if (std::ranges::any_of(lookalikes, [&](const char* bytes) { return contains(word, bytes); })) {
        return "has a typographic space, dash or quote; type it again";
    }
    if (has_any(word, "<>|&;")) {
        return "has a redirection or an operator, and rules see only the words of one command";
    }
    if (has_any(word, "$`\"'")) {
        return "has shell syntax, and rules see words without their quotes and before any expansion";
    }
    return nullptr;
}

const char* fault_of_program(const std::string& name) {
    if (contains(name, "=")) {
        return "is an assignment, and rules see a command without those";
    }
    if (contains(name, ",")) {
        return "has a comma; give alternatives as an array within the array";
    }
    if (list_contains(" ! { } [[ ]] case coproc do done elif else esac fi for function if select then until while ",
                      name) ||
        has_any(name, "()") || name.starts_with('#')) {
        return "is shell syntax and no program; rules see the commands inside it";
    }
    const auto lower_case = boost::algorithm::to_lower_copy(name, std::locale::classic());
    const bool is_capitalised = name != lower_case && name.substr(1) == lower_case.substr(1);
    if ((is_capitalised && !list_contains(" R Rscript X Xorg Xvfb Xvnc ", name)) ||
        (name != lower_case && list_contains(" git rm sudo curl wget ssh npm pip docker ", lower_case))) {
        return "has a capital, and the names of programs are case-sensitive";
    }
    return nullptr;
}

} // namespace

std::string find_dead_word(const rule& checked) {
    std::string warning;
    const auto check = [&](const std::string& word, const char* fault) {
        if (fault != nullptr && warning.empty()) {
            warning = "the word " + quote(word) + ' ' + fault;
        }
    };
    for (std::size_t position = 0; position < checked.words.size(); ++position) {
        for (const auto& word : checked.words[position]) {
            const bool may_be_pattern = position == 0 && (!checked.is_prefix || word == "[");
            const bool is_redirection = position == 0 && !checked.is_prefix && (word == ">" || word == ">>");
            check(word, is_redirection ? nullptr : fault_of_word(word));
            check(word, position == 0 ? fault_of_program(word) : nullptr);
            check(word,
                  !may_be_pattern && has_any(word, "*?[") ? "has a wildcard, which counts only in 'with'" : nullptr);
        }
    }
    for (const auto& wanted : checked.with) {
        std::ranges::for_each(wanted, [&](const auto& word) { check(word, fault_of_word(word)); });
    }
    std::ranges::for_each(checked.without, [&](const auto& word) { check(word, fault_of_word(word)); });
    return warning;
}

} // namespace cofferdam::policy
