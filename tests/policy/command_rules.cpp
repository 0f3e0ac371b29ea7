// What version 2 of the policy file adds, the sample policy, and that version 1 keeps its meaning.

#include "policy/rule_index.hpp"
#include "testing/shell.hpp"

#include <cofferdam/rules.hpp>

#include <fstream>

using namespace cofferdam;
using policy::rules;

namespace {

void check_verdicts(const rules& gate, std::string_view expected, std::initializer_list<const char*> scripts) {
    for (const std::string script : scripts) {
        const auto answer = gate.judge(request::script(script));
        CHECK_MESSAGE(to_string(answer.verdict()) == expected, script, " => ", answer.reason());
    }
}

std::shared_ptr<rules> with_rules(const std::string& list, const std::string& by_default = "allow", int version = 2) {
    return rules::parse(R"({"version": )" + std::to_string(version) + R"(, "default": ")" + by_default +
                        R"(", "rules": [)" + list + "]}");
}

const char* const removal = R"({"command": "rm", "with": [["-r", "--recursive"], ["data", "data/*", "."]],
                                "without": ["--dry-run", "-n"], "decision": "block"})";

} // namespace

TEST_CASE("options and operands match in any order and spelling") {
    const auto gate = with_rules(removal);
    check_verdicts(*gate, "block",
                   {"rm -r data", "rm data -r", "rm -fvr x ./data/ y", "rm --rec data//a/b", "rm -r -- data",
                    "rm -r x/../data", "rm -r da*", "rm -r *", "rm -r ./*/", "rm -r data/*.o", "rm -r data -- -n",
                    "rm -r data --dry-run=no", "rm -r data --dry", "rm -r data -Xnode_modules"});
    check_verdicts(*gate, "allow",
                   {"rm data", "rm -r database", "rm -- -r data", "rm -r x/*", "rm -r *.o", "rm -rn data",
                    "rm --force data", "rm -r \"$dir/x.o\"", "rm \"$a\" \"$b\"", "rm -r data --dry-run"});
    check_verdicts(*gate, "require_approval", {"rm -r \"$x\"", "rm \"$x\" data", "rm $x", "rm -r \"$dir\"/*"});
}

TEST_CASE("a restriction looks past the options before a subcommand, and a permission does not") {
    const auto gate = with_rules(R"({"command": [["git", "git[0-9]"], "remote", "remove"], "decision": "block"})");
    check_verdicts(*gate, "block",
                   {"git remote remove x", "git2 -C d --bare -c a=b remote -v remove", "git -C $d remote remove"});
    check_verdicts(*gate, "allow",
                   {"git log remote remove", "git --x=y log remote remove", "git -C \"$d\" log", "git remote"});
    check_verdicts(*gate, "require_approval", {"git $x", "git remote \"$x\"", "git --bare $x -v"});

    const auto listed = with_rules(R"({"command": "git log", "without": ["--output"], "decision": "allow"})", "block");
    check_verdicts(*listed, "allow", {"git log -3 main"});
    check_verdicts(*listed, "block", {"git -c a=b log", "git log --out=f", "git log --output=f", "git log \"$x\""});
}

TEST_CASE("a rule may decide for itself what unknown text means") {
    const auto gate = with_rules(R"({"command": "a", "with": ["-f"], "decision": "block", "unclear": "allow"})");
    check_verdicts(*gate, "allow", {"a \"$x\""});
    check_verdicts(*gate, "block", {"a \"$x\" -f"});
}

TEST_CASE("a substitution is judged by its commands, and by what its value could complete") {
    const auto gate = with_rules(removal);
    check_verdicts(*gate, "allow", {"echo \"$(date)\" `ls`", "diff <(ls) <(ls -a)", "rm \"$(ls)\"", "\"$(pwd)\"/run"});
    check_verdicts(*gate, "block", {"echo \"$(rm -r data)\"", "cat <(rm -r data)", "\"$(pwd)\"/rm -r data"});
    check_verdicts(*gate, "require_approval", {"rm -r \"$(pwd)\"", "rm $(echo -r data)", "$(echo rm) x", "sh <(ls)"});
}

TEST_CASE("a rule that names a redirection's symbol sees its file, and no other rule does") {
    const auto gate = with_rules(R"({"command": ">", "with": [["data/*", "2"]], "decision": "block"},
                                    {"command": ">>", "with": ["log"], "decision": "block"})");
    CHECK(gate->warnings().empty());
    check_verdicts(*gate, "block",
                   {">data/a", "ls 2>./data/a", "ls &>data/a", "ls >|'data'/a", "ls >&data/a", "exec 3<>data/a",
                    "ls >2", "{ ls; } >data/a", "sh -c 'ls >data/a'", "cat >data/a <<EOF\nEOF", "ls >>log",
                    "ls &>>log"});
    check_verdicts(*gate, "allow",
                   {"cat <data/a", "ls >>data/a", "ls >log", "ls >&2", "echo '>data/a'", "[[ a > 2 ]]"});
    check_verdicts(*gate, "require_approval", {"ls >\"$file\""});

    check_verdicts(*with_rules(R"({"command": "ls", "decision": "allow"})", "block"), "allow", {"ls >a"});
    check_verdicts(*with_rules(R"({"command": "*", "with": ["a"], "decision": "block"})"), "allow", {"ls >a"});
    check_verdicts(*with_rules(R"({"prefix": ">", "decision": "block"})", "allow", 1), "allow", {"ls >a"});
}

TEST_CASE("version 2 looks inside watch, flock and taskset") {
    const auto* const rule = R"({"prefix": "sudo", "decision": "block"})";
    const auto scripts = {"watch -n1 sudo id", "watch -d 'ls; sudo id'", "flock -w 5 lock sudo id",
                          "flock lock -c 'sudo id'", "taskset -c 0 sudo id"};
    check_verdicts(*with_rules(rule), "block", scripts);
    check_verdicts(*with_rules(rule, "allow", 1), "allow", scripts);
    check_verdicts(*with_rules(rule), "allow", {"watch ls sudo", "flock -n 9", "flock sudo ls"});
}

TEST_CASE("find is judged by the files that its tests let through") {
    const auto gate = with_rules(removal);
    check_verdicts(*gate, "block",
                   {"find . -delete", "find -type f -delete", "find x data -mtime +1 -delete",
                    "find . -name '*' -delete", "find . ! -name a -delete", "find . -name a -prune -o -delete",
                    "find . -delete -name a", R"(find . \( -name a -o -type f \) -delete)",
                    R"(find . \( -type f -o -name a \) -delete)", R"(find . -not \( -name a -o -name b \) -delete)",
                    "find . -name 'dat?' -exec rm -r {} +", "find . | xargs rm -r",
                    "find . -name data -o -name a | xargs rm -r", "find . -iname DATA -delete",
                    "find . -name a | xargs -a list rm -r", "ls | xargs -I% rm -r %", "find . -name a || xargs rm -r",
                    "find . -name a | sed s/a// | xargs rm -r"});
    check_verdicts(*gate, "allow",
                   {"find x -delete", "find . -name '*.o' -delete", R"(find . \( -name a -o -name b \) -delete)",
                    "find . -type d -empty -delete", "find . -path './x/*' -exec rm -r {} ';'",
                    "find . -name a -print0 | xargs -0 rm -r", "ls | xargs rm",
                    "find . -name data -prune -o -name a -print | xargs rm -r"});
}

TEST_CASE("found names that are run as scripts cannot multiply the work") {
    std::string script = "ls";
    for (int level = 0; level < 9; ++level) {
        std::string quoted;
        for (const char c : script) {
            const std::string character(1, c);
            quoted += c == '\'' || c == '\\' ? "\\x" + to_hex(character) : character;
        }
        script = "find . -path $'" + quoted + '\'';
        for (int action = 0; action < 7; ++action) {
            script += " -exec sh -c {} +";
        }
    }
    check_verdicts(*with_rules(removal), "require_approval", {script.c_str()});
}

TEST_CASE("the sample policy refuses each destructive command, and holds few others") {
    const auto gate = rules::load(SOURCE_FOLDER "/policies/sample.json");
    CHECK(join(gate->warnings()) == "");
    const auto judged_otherwise = [&](const char* file, bool allowed) {
        std::vector<std::string> scripts;
        std::size_t count = 0;
        std::ifstream lines{std::string{SOURCE_FOLDER "/tests/policy/"} + file};
        for (std::string line; std::getline(lines, line);) {
            if (!line.starts_with('#') &&
                (++count, gate->judge(request::script(line)).verdict() == policy::verdict::allow) != allowed) {
                scripts.push_back(line);
            }
        }
        REQUIRE(count >= 80);
        return std::pair{scripts, count};
    };
    CHECK(join(judged_otherwise("destructive.txt", false).first) == "");
    const auto [held, count] = judged_otherwise("harmless.txt", true);
    CHECK_MESSAGE(held.size() <= count / 20, join(held));
}

TEST_CASE("a file of version 1 keeps its meaning, and cannot use what version 2 adds") {
    const auto gate = rules::load(SOURCE_FOLDER "/tests/policy/sample-version-1.json");
    check_verdicts(*gate, "allow", {"git -C . push", "rm -rvf .git", "find . -delete", "ls | xargs wc"});
    check_verdicts(*gate, "require_approval",
                   {"echo $(date)", "\"$HOME/run\"", "git clean -n", "find . -name a -exec rm -rf {} +", "rm -rf *"});
    check_verdicts(*gate, "block", {"echo $(sudo id)"});
    CHECK_THROWS_WITH(with_rules(removal, "allow", 1), doctest::Contains(R"(needs "version": 2)"));
    CHECK_THROWS_WITH(with_rules(R"({"command": "a", "prefix": "a", "decision": "block"})"),
                      "rules[0]: needs either prefix or command");
}

TEST_CASE("a rule that will not match what was meant loads with a warning") {
    for (const int version : {1, 2}) {
        for (const auto& [prefix, cause] : {std::pair{R"(["git", "push -f"])", "white space"},
                                            {R"(["git", ""])", "is empty"},
                                            {R"("dd of=/dev/*")", "wildcard"},
                                            {R"("git\u00a0push")", "typographic"},
                                            {R"("rm \u2013r")", "typographic"},
                                            {R"("CI=1 make")", "assignment"},
                                            {R"("echo >f")", "redirection"},
                                            {R"("rm $HOME")", "shell syntax"},
                                            {R"("curl,wget")", "comma"},
                                            {R"("while")", "no program"},
                                            {R"("Git push")", "capital"}}) {
            const auto gate =
                with_rules(std::string{R"({"decision": "block", "prefix": )"} + prefix + '}', "allow", version);
            CHECK_HAS(join(gate->warnings()), "rules[0] may never match: ");
            CHECK_HAS(join(gate->warnings()), cause);
        }
    }
    CHECK(with_rules(R"({"prefix": [["[", "Rscript", "g++"], "--x=y"], "decision": "allow"})")->warnings().empty());
}

TEST_CASE("a command is compared with few of many rules, whichever word sets them apart") {
    for (std::size_t position = 0; position < 3; ++position) {
        policy::rule_index index;
        std::vector<std::string> words{"tool", "run", "--now"};
        for (int number = 0; number < 1000; ++number) {
            words[position] = "word" + std::to_string(number);
            policy::rule added;
            added.words = {{words[0]}, {words[1]}, {words[2]}};
            index.add(added);
        }
        const std::vector<policy::shell_word> command(words.begin(), words.end());
        const auto found = index.candidates(command);
        REQUIRE(!found.empty());
        CHECK(found.size() <= 3);
        CHECK(found.back()->words[position].front() == "word999");
    }
}
