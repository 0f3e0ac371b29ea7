#include "testing/rig.hpp"

#include <cofferdam/rules.hpp>

#include <random>

using namespace testing;
using policy::rules;

namespace {

const char* const deny_list = R"({"default": "allow", "rules": [
    {"prefix": "forbidden", "decision": "block", "reason": "it is"},
    {"prefix": ["git", ["push", "pull"]], "decision": "require_approval"},
    {"prefix": "git push --force", "decision": "block"},
    {"prefix": "git", "decision": "allow"}]})";

const char* const allow_list = R"({"default": "block", "unclear": "block", "rules": [
    {"prefix": [["ls", "echo", "./build.sh"]], "decision": "allow"}, {"prefix": "git status", "decision": "allow"}]})";

void check_all(const char* policy, std::string_view expected, std::initializer_list<std::string> scripts) {
    const auto gate = rules::parse(policy);
    for (const auto& script : scripts) {
        const auto answer = gate->judge(request::script(script));
        CHECK_MESSAGE(to_string(answer.verdict()) == expected, script, " => ", answer.reason());
    }
}

std::string fault_of(const std::string& json) {
    try {
        rules::parse(json);
    } catch (const std::invalid_argument& thrown) {
        return thrown.what();
    }
    return "no fault";
}

std::string repeat(std::string_view text, std::size_t count) {
    std::string repeated;
    for (; count > 0; --count) {
        repeated += text;
    }
    return repeated;
}

std::string single_quoted(std::string_view text) {
    std::string quoted = "'";
    for (const char c : text) {
        quoted += c == '\'' ? std::string{"'\\''"} : std::string{c};
    }
    return quoted + '\'';
}

/// `forbidden`, in random wrappings. In them @ is the script so far, and % the same as one word.
std::string disguise(std::mt19937& random) {
    static const std::vector<std::string> spellings{"forbidden",
                                                    "'forb'idden",
                                                    "for\\bidden x",
                                                    "$'forb\\x69dden'",
                                                    "/tmp/forbidden",
                                                    "A=1 forbidden",
                                                    "2>&1 forbidden",
                                                    "forb\\\nidden",
                                                    "env -u X A=1 forbidden",
                                                    "timeout -k 1 9 nice -n1 forbidden",
                                                    "echo | xargs -r forbidden",
                                                    "find . -maxdepth 0 -exec forbidden {} +",
                                                    "$NO forbidden",
                                                    "{forbidden,x}",
                                                    "/tmp/forbidde?",
                                                    "<&- forbidden"};
    static const std::vector<std::string> wrappings{"true && @",
                                                    "false || @",
                                                    "echo | @",
                                                    "(@\n)",
                                                    "{ @\n}",
                                                    "! @",
                                                    "if @\nthen :; fi",
                                                    "f() { @\n}; f",
                                                    "for i in 1; do @\ndone",
                                                    "case a in b|c) ;; (a) @\n;; esac",
                                                    "echo \"$(@\n)\"",
                                                    "cat <(@\n)",
                                                    "bash -ec %",
                                                    "echo % | sh",
                                                    "eval %",
                                                    "trap % EXIT",
                                                    "echo ${x:-$(@\n)}",
                                                    "cat <<E\n$(@\n)\nE",
                                                    "cat <<'E'\n'\nE\n@",
                                                    "echo '#' \"'\" \\'; @",
                                                    "# '\n@",
                                                    "[[ a =~ (a|#) ]] && @",
                                                    "((1 << 2)); @",
                                                    "a=(1 ')' # '\n); @",
                                                    "time @",
                                                    "echo $'\\''; @",
                                                    "echo ${#x}; @",
                                                    "echo a#b; @",
                                                    "echo %",
                                                    "# @",
                                                    ": <<X\n@\nX",
                                                    "echo \"${x:-\"'\"}\"; @",
                                                    "((@\n) )",
                                                    "cat <<-E; :\n\t'\n\tE\n@",
                                                    "echo \\\\\n@",
                                                    "function g { @\n}; g"};
    auto script = spellings[random() % spellings.size()];
    for (auto layers = random() % 4; layers > 0; --layers) {
        auto wrapping = wrappings[random() % wrappings.size()];
        const auto at = wrapping.find_first_of("@%");
        script = wrapping.replace(at, 1, wrapping[at] == '@' ? script : single_quoted(script));
    }
    return script;
}

} // namespace

TEST_CASE("the strictest match wins, over every command of a script") {
    check_all(deny_list, "allow", {"git status", "git", "", "# only a comment", "git pushy", "echo git push"});
    check_all(deny_list, "require_approval", {"git push", "git pull origin", "ls; git  'push'"});
    check_all(deny_list, "block",
              {"git push --force", "git push; forbidden", "a | forbidden", "a |& b & forbidden", "a &&\n forbidden",
               "while a; do forbidden; done", "case $x in a) b;; c|d) forbidden;& esac", "f() ( forbidden )",
               "!(forbidden)"});
    const auto answer = rules::parse(deny_list)->judge(request::script("/bin/forbidden secret"));
    CHECK(answer.reason() == "blocked by policy: '/bin/forbidden': it is");
}

TEST_CASE("it looks through shells, wrappers, assignments and paths") {
    check_all(deny_list, "block",
              {"bash -c forbidden", "sh -euo pipefail -c 'a; forbidden'", "/bin/bash --norc -lc -- \"sh -c forbidden\"",
               "env forbidden", "/usr/bin/env -i -u A -- B=$'1' forbidden", "A=1 B='x y' C+=2 d[0]=3 forbidden",
               "../bin/forbidden", "\\forbidden", "f''orbidden", ">log forbidden", "command exec nohup forbidden",
               "sudo -u x timeout --signal=KILL 5 forbidden", "xargs -0n1 forbidden", "xargs -I{} forbidden {}",
               "find . -name x -exec echo {} ';' -exec forbidden {} +", "trap forbidden EXIT", "time -p forbidden",
               "A\\\n=1 forbidden"});
}

TEST_CASE("what is only data is not judged") {
    check_all(deny_list, "allow",
              {"echo 'a; forbidden' \"b | forbidden\" c\\;forbidden # ; forbidden",
               "cat > forbidden <<E\nforbidden $x\nE", "cat <<'E'\n$(forbidden) `forbidden`\nE\nls",
               "for forbidden in forbidden; do :; done", "case forbidden in forbidden) ;; esac", "a=(forbidden x)",
               "[[ -f forbidden && ( a < b ) ]]", "[ -f x ] && echo $((1 << 2)) ${a:-b} \"$@\"", "command -v forbidden",
               "forbidden() { ls; }", "git log $range -- *.c", "git s*", "bash script.sh", "ls 2>&1 >&2 &>/dev/null",
               "echo \\$\\(x\\) '$(x)'", "for ((i = 0; i < 3; i++)); do :; done", "find $dir -exec wc {} \\;",
               "A=\"$B\" env C=\"$D\" ls"});
}

TEST_CASE("everyday forms are not unclear") {
    check_all(deny_list, "allow",
              {"bash scripts/dev/x.sh", "m[\"k\"]=1 n[${k}]=2", "source \"$HOME/.cargo/env\"", "bash -n \"$f\"",
               "hash git", "xargs -i echo {}", "nice -10 ls", "command -p -v forbidden"});
    check_all(deny_list, "require_approval", {". \"/dev/$x\"", "sh /proc/self/fd/0", ". $f/x", "hash -p /x ls"});
    check_all(
        deny_list, "block",
        {"m[\"k\"]=1 forbidden", "nice -10 forbidden", "bash -c \"forbidden $HOME\"", "xargs -i sh -c 'forbidden {}'"});
}

TEST_CASE("what cannot be understood gets the configured decision") {
    const std::initializer_list<std::string> unclear{"echo $(ls)",
                                                     "echo \"`ls`\"",
                                                     "diff <(ls) x",
                                                     "eval ls",
                                                     "echo ls | bash",
                                                     "sh < x",
                                                     "bash -s x",
                                                     "bash /dev/stdin",
                                                     "source <(ls)",
                                                     "$cmd",
                                                     "\"$cmd\" x",
                                                     "l?",
                                                     "bash -c \"$x\"",
                                                     "echo 'open",
                                                     "ls )",
                                                     "env -S 'ls x'",
                                                     "git $verb",
                                                     "git p*",
                                                     "git {push,x}",
                                                     "cat <<E\n$(ls)\nE",
                                                     "BASH_ENV=x bash -c ls",
                                                     "export BASH_ENV=x",
                                                     "alias ls=x",
                                                     "echo ${x@P}",
                                                     "timeout $t ls",
                                                     "xargs git",
                                                     "xargs -I% sh -c 'ls %'",
                                                     "env A=$b ls"};
    check_all(deny_list, "require_approval", unclear);
    check_all(R"({"default": "allow", "unclear": "allow"})", "allow", unclear);
    check_all(deny_list, "block", {"echo $(forbidden)", "echo `forbidden`", "eval 'forbidden x'", "$sudo forbidden"});
    const auto with_function = request::script("ls").env("BASH_FUNC_ls%%", "() { forbidden; }");
    CHECK(rules::parse(deny_list)->judge(with_function).verdict() == policy::verdict::require_approval);
}

TEST_CASE("an allow rule does not cover a program of the command's own") {
    check_all(allow_list, "allow", {"ls | echo", "/usr/bin/ls", "env A=1 bash -c 'git status'", "./build.sh", "A=1"});
    check_all(allow_list, "block",
              {"./ls", "/tmp/ls", "./env ls", "sudo ls", "env", "git", "git $x", "x/build.sh", "ls; cat"});
}

TEST_CASE("an argv keeps its boundaries") {
    const auto gate = rules::parse(deny_list);
    CHECK(gate->judge(request::argv({"echo", "a; forbidden", "$(x)"})).verdict() == policy::verdict::allow);
    CHECK(gate->judge(request::argv({"git", "push --force"})).verdict() == policy::verdict::allow);
    CHECK(gate->judge(request::argv({"env", "bash", "-c", "a; forbidden"})).verdict() == policy::verdict::block);
}

TEST_CASE("extreme scripts are unclear, and exhaust nothing") {
    for (const char* part : {"$(", "(", "((", "${a:-", "\"$((", "env ", "eval ", "$x ", "find -exec ", "@("}) {
        check_all(deny_list, "require_approval", {repeat(part, 20'000)});
    }
    check_all(deny_list, "block", {repeat("ls;", 20'000) + "forbidden"});
}

TEST_CASE("no disguise that bash runs is allowed") {
    const auto gate = rules::parse(deny_list);
    rig test_rig;
    std::mt19937 random{7};
    int ran = 0;
    for (int round = 0; round < 600; ++round) {
        const auto script = disguise(random);
        const auto trial = request::argv({"bash", "-c", R"(echo '>/tmp/ran' >/tmp/forbidden; chmod +x /tmp/forbidden
                                            PATH=$PATH:/tmp bash -c -- "$0" 2>&1 | cat; test -e /tmp/ran)",
                                          script});
        if (test_rig.run(request{trial}.isolation(isolation::reuse))->succeeded()) {
            ++ran;
            CHECK_MESSAGE(gate->judge(request::script(script)).verdict() != policy::verdict::allow, script);
        }
    }
    CHECK(ran > 300);
}

TEST_CASE("a policy file may be written as people do") {
    check_all("\xEF\xBB\xBF\r\n\r\n// mine\r\n{\"version\": 1, \"default\": \"allow\", /* more later */\r\n"
              "\"rules\": [{\"prefix\": \" a  b \", \"decision\": \"block\", \"reason\": null},],}\r\n\r\n// the end",
              "block", {"a b c"});
    CHECK(rules::load(SOURCE_FOLDER "/policies/sample.json")->judge(fresh("sudo ls")).verdict() ==
          policy::verdict::block);
}

TEST_CASE("a fault in a policy file is named, with its place") {
    const auto with_rule = [](const std::string& rule) {
        return fault_of(R"({"default": "allow", "rules": [{"prefix": "a", "decision": "block"}, )" + rule + "]}");
    };
    CHECK_HAS(with_rule(R"({"prefix": "b", "decison": "block"})"), "rules[1]: unknown key 'decison'");
    CHECK_HAS(with_rule(R"({"prefix": "b", "decision": "deny"})"), "rules[1].decision: 'deny' is not one of");
    CHECK_HAS(with_rule(R"({"prefix": ["b", [1]], "decision": "block"})"), "rules[1].prefix[1][0]: must be a string");
    CHECK_HAS(with_rule(R"({"prefix": [], "decision": "block"})"), "must not be empty");
    CHECK_HAS(with_rule(R"({"prefix": ["git push"], "decision": "block"})"), "each word by itself");
    CHECK_HAS(with_rule(R"({"prefix": "curl | sh", "decision": "block"})"), "not shell syntax");
    CHECK_HAS(fault_of(R"({"default": "allow", "rule": []})"), "the top level: unknown key 'rule'");
    CHECK_HAS(fault_of("{}"), "'default' is missing");
    CHECK_HAS(fault_of(R"({"version": 3, "new": 1})"), "version: must be the number 1 or 2");
    CHECK_HAS(fault_of("{\"default\": \"block\",\n\"default\": \"allow\"}"), "line 2");
    CHECK_HAS(fault_of("{\n\n  \"default\" \"block\"}"), "line 3, column 13: not valid JSON");
    CHECK_HAS(fault_of(R"({"default": "allow", "examples": [{"script": "ls", "decision": "block"}]})"),
              "examples[0]: expects block, but the rules give allow");
    CHECK_THROWS_WITH(rules::load("/no/such/policy"), doctest::Contains("'/no/such/policy': No such file"));
}
