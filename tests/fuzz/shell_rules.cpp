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

constexpr const char* policy_file_2 = R"({"version": 2, "default": "allow",
    "rules": [{"command": [["sudo", "mkfs.*"]], "decision": "block"},
              {"command": "rm", "with": [["-r", "--recursive"], [".", "*/.git"]], "without": ["-n"], "decision": "require_approval"},
              {"command": ">", "with": [".git/*"], "decision": "require_approval"},
              {"command": "git stash drop", "decision": "require_approval", "unclear": "allow"}]})";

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

bool check_with(const policy::rules& rules, std::string_view input) {
    const auto judge = [&](std::string script) { return rules.judge(request::script(std::move(script))).verdict(); };
    std::string script{input};
    std::erase(script, '\0');

    const auto alone = judge(script);
    require(judge("sudo ls\n" + script) == verdict::block);
    require(judge("cat " + as_word(script)) == verdict::allow);
    require(alone == verdict::allow || judge("env A=1 bash -c " + as_word(script)) != verdict::allow);
    return is_policy(input) || alone != verdict::require_approval;
}

bool check(std::string_view input) {
    static const auto rules = policy::rules::parse(policy_file);
    return check_with(*rules, input);
}

bool check_version_2(std::string_view input) {
    static const auto rules = policy::rules::parse(policy_file_2);
    // No further operand makes a command less destructive.
    const std::string operand = "./" + std::string{input.substr(0, input.find('\0'))};
    require(rules->judge(request::argv({"rm", operand, "-fr", "."})).verdict() == verdict::require_approval);
    // A redirection is judged whatever the command's words are.
    require(rules->judge(request::script("ls " + as_word(operand) + " >.git/HEAD")).verdict() ==
            verdict::require_approval);
    return check_with(*rules, input);
}

} // namespace

target command_rules() {
    return {
        "command_rules",
        check_version_2,
        {policy_file_2, R"sh(rm -fv --force -- "$(ls)"/x.o a//b/../*.[ch] \*; git -C "$d" --x=y stash -q list)sh",
         R"sh(find -L a "$b"/c ! -path 'x/*' \( -name '*.o' -o -iname "y$z.c" \) -delete -exec rm -r {} + , -empty)sh",
         R"sh(find . -name a -print0 | xargs -0 -I% rm -r %; "$HOME"/bin/mkfs.x `ls` <(ls))sh",
         R"sh(watch -n1 'ls >a/b' 2>>"$x"; flock -w 1 f -c 'ls &>c' >&2 <>d; taskset -c 0 ls >|e)sh"}};
}

target shell_rules() {
    return {"shell_rules",
            check,
            {policy_file, R"(A=1 env -i B="2 $C" /usr/bin/sudo -u x ls | timeout 5 nice -n 1 wc -l 2>&1 >f && ! ls &)",
             "cat <<-'END' <<<x\n\t$(ls)\n\tEND\nfor i in {1..3} *.c; do echo \"${i:-x}\" $'\\x41'; done # sudo",
             "f() { case $1 in a|b) (ls) ;; *) [[ -e x ]] ;; esac; }; if ((1)); then sudo ls; fi",
             R"sh(sudo ls; x=`ls` y=$((1 + 2)) eval "$(ls <(ls))"; find . -exec git push {} \; | xargs sh -c 'ls')sh"}};
}

} // namespace fuzz
