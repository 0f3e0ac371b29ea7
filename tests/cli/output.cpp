// What the program writes, when that could harm a terminal or cannot be written.

#include "cli/terminal_filter.hpp"
#include "testing/shell.hpp"

using namespace testing;

namespace {

bool has_control_character(const std::string& text) {
    return text.find_first_of("\x1b\a\x9b") != std::string::npos;
}

} // namespace

TEST_CASE("control characters are escaped in any encoding, and other text stays") {
    CHECK(cofferdam::printable("a\x1b\u009b\x9b\n\xe2\x80\xae") ==
          R"(a\x1b\u009b\x9b\n\u202e)"); // NOLINT(misc-misleading-bidirectional)
    CHECK(cofferdam::printable("ěś€\xff") == "ěś€\xff");

    cofferdam::cli::terminal_filter filter;
    std::string shown;
    for (const char byte : std::string{"ě\t😀\u009b\r\n\xc4"}) {
        shown += filter.feed({&byte, 1});
    }
    CHECK(shown + filter.feed({}) == "ě\t😀\\u009b\r\n\xc4");
}

TEST_CASE("no message, listing or JSON has a control character from a name, an option or a rule") {
    const auto done = shell(R"sh(text=$'a\e[31m\xc2\x9b0m'
        mkdir in; touch "in/$text"; cofferdam workspace import --store db --tenant "$text" in
        cofferdam workspace list --store db; cofferdam workspace list --store db --tenant "$text"
        cofferdam workspace list --store db --json
        jq -n --arg reason "$text" '{default: "allow", rules: [{prefix: "x", decision: "block", $reason}]}' >policy
        cofferdam policy check policy -c x; cofferdam run --policy policy -c x
        cofferdam run "--$text"; cofferdam doctor "$text"; cofferdam batch --max-depth "$text"
        cofferdam workspace list --store "$(for _ in {1..40}; do printf %s "$text"; done)"
        jq -nc --arg text "$text" '{argv: ["echo", $text]}' | cofferdam batch)sh");
    CHECK_FALSE(has_control_character(done.out + done.err));
    CHECK_HAS(done.out, R"("stdout":"a\u001b[31m\u009b0m\n")");
    CHECK_HAS(done.err, R"(--a\x1b[31m\u009b0m)");
}

TEST_CASE("a command's control characters reach a pipe, and reach a terminal only on request") {
    const auto on_terminal = [](const std::string& options) {
        return output_of(R"sh(echo 'printf "\e]0;title\a"; printf "\e[2J" >&2' >command
            script -qec 'cofferdam run )sh" +
                         options + " -- bash <command' /dev/null");
    };
    CHECK_HAS(on_terminal(""), R"(\x1b]0;title\x07)");
    CHECK_FALSE(has_control_character(on_terminal("")));
    CHECK_HAS(on_terminal("--raw-output"), "\x1b]0;title\a");
    CHECK(output_of(R"(cofferdam run -- printf '\033[1m')") == "\x1b[1m");
}

TEST_CASE("no command exits with 0 if its output cannot be written") {
    CHECK(output_of(R"sh(echo '{"default": "require_approval"}' >policy; mkdir in
        id=$(cofferdam run --policy policy --approvals keys --json -c x | jq -r .approval_id)
        echo '{"jsonrpc": "2.0", "id": 1, "method": "initialize"}' >request
        for command in --version --help 'run --help' 'policy check policy' "policy approve --approvals keys $id" doctor \
            'workspace import --store db --tenant a in' 'workspace list --store db' 'workspace collect --store db' \
            'run -- echo' batch mcp serve; do
            cofferdam $command <request >/dev/full 2>error
            [[ $? == 125 ]] && grep -q 'cannot write the output' error || echo "$command"
        done)sh") == "");
}
