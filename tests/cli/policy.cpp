#include "testing/shell.hpp"

using namespace testing;

namespace {

shell_result with_sample(const std::string& script) {
    return shell("cp '" SOURCE_FOLDER "/policies/sample.json' policy\n" + script);
}

} // namespace

TEST_CASE("run and batch obey the policy") {
    const auto done = with_sample(R"(
        cofferdam run --engine $ENGINE --policy policy -c 'echo ran; sudo id'; echo $?
        printf '%s\n' '{"argv": ["git", "push"], "intent": "ship"}' '{"script": "true"}' |
            cofferdam batch --engine $ENGINE --jobs 1 --policy policy --audit-log log | jq -r .status
        jq -r '.intent // empty' log)");
    CHECK(done.out == "126\napproval_required\nexited\nship\n");
    CHECK_HAS(done.err, "blocked by policy: 'sudo': commands run without privileges\n");
}

TEST_CASE("a token from another process works once") {
    const auto done = with_sample(R"sh(
        ask() { cofferdam run --engine $ENGINE --policy policy --approvals keys --json "$@" -c 'eval true' </dev/null; }
        token=$(cofferdam policy approve --approvals keys "$(ask | jq -r .approval_id)")
        ask --approval-token "$token" --tenant other | jq -r .status
        ask --approval-token "$token" | jq -r .status
        ask --approval-token "$token" | jq -j .stderr)sh");
    CHECK(done.out == "approval_required\nexited\napproval required: the rules cannot judge 'eval'\n"
                      "the approval token has been used\n");
}

TEST_CASE("policy check, and policies that cannot be used") {
    const auto done = with_sample(R"(
        cofferdam policy check policy -c ls; cofferdam policy check policy -c 'git push'; echo $?
        sed 's/"reason"/"raeson"/' policy >typo
        for file in typo missing ''; do cofferdam run --policy "$file" -c 'echo ran'; echo $?; done)");
    CHECK(done.out == "allow\napproval required: 'git push': it publishes commits\n126\n125\n125\n125\n");
    CHECK_HAS(done.err, "the policy 'typo', rules[0]: unknown key 'raeson'");
}

TEST_CASE("the program warns of a rule that may never match") {
    const auto done =
        shell(R"(echo '{"default": "allow", "rules": [{"prefix": "git push *", "decision": "block"}]}' >policy
        cofferdam policy check policy && cofferdam batch --policy policy)");
    CHECK(done.code == 0);
    const std::string warning = "cofferdam: warning: the policy 'policy', rules[0] may never match: the word '*'";
    CHECK(done.err.starts_with(warning));
    CHECK_HAS(done.err.substr(1), warning);
}
