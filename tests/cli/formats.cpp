#include "base/encoding.hpp"
#include "base/units.hpp"
#include "rpc/result_json.hpp"
#include "testing/batch_parser.hpp"
#include "testing/shell.hpp"

using namespace cofferdam;
using namespace cofferdam::rpc;
using namespace std::chrono_literals;
using namespace std::string_literals;

namespace {

batch::line parse_one(const std::string& text) {
    return batch::parser{{}, 200, 4}.feed(text + '\n').at(0);
}

} // namespace

TEST_CASE("durations and sizes") {
    CHECK(parse_duration("250ms") == 250ms);
    CHECK(parse_duration("1.5m") == 90s);
    CHECK(parse_duration("2") == 2s);
    CHECK(parse_size("512MiB") == 512UL << 20U);
    CHECK(parse_size("1.5k") == 1536);
    for (const char* bad : {"", "s", "-1", "1x", "nan", "inf", "1e30", "1 2"}) {
        CHECK_THROWS_AS(parse_duration(bad), std::invalid_argument);
        CHECK_THROWS_AS(parse_size(bad), std::invalid_argument);
        CHECK_THROWS_AS(parse_count(bad), std::invalid_argument);
    }
}

TEST_CASE("base64 goes both ways") {
    for (const auto& [bytes, text] : {std::pair{""s, ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"\xff\0\xfe"s, "/wD+"}}) {
        CHECK(to_base64(bytes) == text);
        CHECK((from_base64(text) == bytes));
    }
    CHECK((from_base64("Zm9v\r\nZg") == "foof"));
    for (const char* bad : {"Z", "Zg=a", "Z g=", "Zg==="}) {
        CHECK_FALSE(from_base64(bad).has_value());
    }
}

TEST_CASE("only ill-formed UTF-8 is replaced") {
    CHECK_FALSE(repair_utf8("aé€😀\0"s).has_value());
    CHECK(repair_utf8("a\xe2\x82z").value() == "a��z");
    CHECK(repair_utf8("\xc3é").value() == "�é");
    for (const char* bad : {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf0\x9f"}) {
        CHECK(repair_utf8(bad).has_value());
    }
}

TEST_CASE("a result has every field of the contract") {
    result outcome;
    outcome.status = status::signaled;
    outcome.exit_code = 143;
    outcome.signal = 15;
    outcome.out = {"\"\n", 2};
    outcome.err = {"\xff", 9};
    outcome.duration = 12'050us;
    outcome.sandboxed = true;
    CHECK(
        to_json(result_message(outcome, "7")) ==
        R"({"id":7,"status":"signaled","succeeded":false,"exit_code":143,"signal":15,"stdout":"\"\n","stdout_bytes":2,"stderr":"�",)"
        R"("stderr_base64":"/w==","stderr_bytes":9,"truncated":true,"oom_killed":false,"limit_hit":null,"duration_ms":12.050,)"
        R"("queued_ms":0.000,"cpu_ms":0.000,"peak_memory_bytes":0,"times_ms":{"policy":0.000,"container":0.000,)"
        R"("files_in":0.000,"command":0.000,"files_out":0.000,"total":0.000},"warm":false,"outputs":[],"exception":null,)"
        R"("sandboxed":true,"warning":null,"error":null})");
}

TEST_CASE("lines survive a split at every byte, a byte order mark, CRLF, blanks and no last newline") {
    const std::string text = "\xEF\xBB\xBF{\"id\": 1.5, \"script\": \"a\"}\r\n \r\n\n" + std::string(300, 'x') +
                             "\n{\"id\": \"é\", \"argv\": [\"b\"], \"cwd\": null}";
    for (std::size_t cut = 1; cut < text.size(); ++cut) {
        batch::parser parser{{}, 200, 4};
        std::string parsed_text;
        for (const auto& part : {text.substr(0, cut), text.substr(cut), ""s}) {
            for (const auto& line : parser.feed(part)) {
                parsed_text += std::to_string(line.number) + ' ' + line.id + ' ' + line.error + ';';
            }
        }
        CHECK(parsed_text == "1 1.5 ;4 null the line is over the limit of 200 bytes;5 \"é\" ;");
    }
}

TEST_CASE("a line's fields go over the options") {
    const auto defaults = request{}.env("A", "1").env("B", "1").isolation(isolation::reuse);
    const auto settings =
        batch::parser{defaults, 200, 4}
            .feed(R"({"script":"x","env":{"B":"2"},"isolation":"fresh","timeout_ms":1.5,"stdin_base64":"AA=="})"
                  "\n")
            .at(0)
            .own.values();
    CHECK(settings.env.at("A") + settings.env.at("B") == "12");
    CHECK((settings.isolation == isolation::fresh));
    CHECK(settings.timeout == 2ms);
    CHECK((settings.input == "\0"s));
}

TEST_CASE("an id comes back as it was written") {
    for (const std::string id : {"1798211179.2942603", "123456789012345678901234567890", "-7", "1e999", R"("a\"b")"}) {
        CHECK(parse_one(R"({"id": )" + id + R"(, "timeout_ms": 2.5, "script": "", "env": {"id": 0.5}})").id == id);
    }
}

TEST_CASE("a line of countless values is refused") {
    std::string text = R"({"argv": [0)";
    while (text.size() < 1'000'000) {
        text += ",0";
    }
    CHECK_HAS(batch::parser({}, 2'000'000, 4).feed(text + "]}\n").at(0).error, "over 262144 values");
}

TEST_CASE("a bad line names its cause") {
    for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
             {"{", "not valid JSON"},
             {"{\"script\": \"\xe9\"}", "not UTF-8"},
             {"[]", "JSON object"},
             {"{} {}", "more follows"},
             {"[[[[[1]]]]]", "deeper than the limit of 4"},
             {"{}", "either script or argv"},
             {R"({"script": "a", "argv": ["b"]})", "either script or argv"},
             {R"({"id": [], "script": ""})", "id must be"},
             {R"({"argv": "ls"})", "argv must be an array"},
             {R"({"argv": [1]})", "item of argv"},
             {R"({"script": "", "env": {"N": 1}})", "env 'N'"},
             {R"({"script": "", "timeout_ms": "5"})", "timeout_ms must be a number"},
             {R"({"script": "", "isolation": "none"})", "isolation must be"},
             {R"({"script": "", "stdin_base64": "!"})", "not base64"},
             {R"({"script": "", "stdin": "", "stdin_base64": ""})", "not both"},
             {R"({"script": "", "timeout": 5})", "unknown field 'timeout'"}}) {
        CHECK_HAS(parse_one(text).error, cause);
    }
    CHECK(parse_one(R"({"script": 5, "id": "kept"})").id == "\"kept\"");
}

TEST_CASE("a repeated key is an error under the line's id, and bad JSON has its column") {
    const auto lines = batch::parser{{}, 999, 8}.feed(R"({"id": 1, "script": "a", "env": {"A": "1", "A": "2"}}
{"id": 2, "tenant": "a", "script": "a", "tenant": null}
{"id": 3, "script": oops}
)");
    REQUIRE(lines.size() == 3);
    CHECK(lines[0].id + ' ' + lines[0].error == "1 the key 'A' is given twice");
    CHECK(lines[1].id + ' ' + lines[1].error == "2 the key 'tenant' is given twice");
    CHECK(lines[2].error.starts_with("column 21: not valid JSON"));
}
