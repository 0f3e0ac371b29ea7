// Scripts, as the rules read them, and policy files.

#include "fuzz/targets.hpp"

#include <cofferdam/rules.hpp>

#include <algorithm>

namespace fuzz {
namespace {

using namespace cofferdam;
using policy::verdict;

constexpr const char* policy_file = R"({"version": 1, "default": "allow", "unclear": "require_approval", // Comment.
    "rules": [{"prefix": "sudo", "decision": "block", "reason": "no"},
              {"prefix": ["git", ["push", "clean"]], "decision": "require_approval"}],
    "examples": [{"script": "ls", "decision": "allow"}]})";

std::string as_word(std::string_view text) {
    std::string word = "'";
    for (const char c : text) {
        word += c == '\'' ? R"('\'')" : std::string(1, c);
    }
    return word + '\'';
}

bool is_policy(std::string_view text) {
    try {
        return policy::rules::parse(text) != nullptr;
    } catch (const std::invalid_argument&) {
        return false;
    }
}

bool check(std::string_view input) {
    static const auto rules = policy::rules::parse(policy_file);
    const auto judge = [](std::string script) { return rules->judge(request::script(std::move(script))).verdict(); };
    std::string script{input};
    std::erase(script, '\0');

    const auto alone = judge(script);
    require(judge("sudo ls\n" + script) == verdict::block);
    require(judge("cat " + as_word(script)) == verdict::allow);
    require(alone == verdict::allow || judge("env A=1 bash -c " + as_word(script)) != verdict::allow);
    return is_policy(input) || alone != verdict::require_approval;
}

} // namespace

target shell_rules() {
    return {"shell_rules",
            check,
            {policy_file, R"(A=1 env -i B="2 $C" /usr/bin/sudo -u x ls | timeout 5 nice -n 1 wc -l 2>&1 >f && ! ls &)",
             "cat <<-'END' <<<x\n\t$(ls)\n\tEND\nfor i in {1..3} *.c; do echo \"${i:-x}\" $'\\x41'; done # sudo",
             "f() { case $1 in a|b) (ls) ;; *) [[ -e x ]] ;; esac; }; if ((1)); then sudo ls; fi",
             R"sh(sudo ls; x=`ls` y=$((1 + 2)) eval "$(ls <(ls))"; find . -exec git push {} \; | xargs sh -c 'ls')sh"}};
}

} // namespace fuzz
