#include "cli/header_file.hpp"

#include "testing/shell.hpp"

using namespace cofferdam;
using namespace std::string_literals;

namespace {

/// Returns the headers and then the warnings, or the error.
std::string read_as_headers(const std::string& text) {
    std::map<std::string, std::string> headers;
    try {
        const auto warnings = cli::read_header_file(text, "f", headers);
        std::string all;
        for (const auto& [name, value] : headers) {
            all.append(name).append("=").append(value).append(";");
        }
        return all + join(warnings);
    } catch (const std::invalid_argument& thrown) {
        return thrown.what();
    }
}

} // namespace

TEST_CASE("a header file may be written as people do") {
    for (const char* text : {"A: 1\nB: x:y", "\uFEFFA: 1\r\n\r\nB: x:y\r\n", "A:1\rB:x:y\r", "A : 1 \n\tB:\tx:y",
                             "# expires: soon\n\"A: 1\"\n'B: x:y'\n"}) {
        CHECK(read_as_headers(text) == "A=1;B=x:y;");
    }
    CHECK(read_as_headers("A: 1\nA: 2") == "A=1, 2;");
}

TEST_CASE("a doubtful value is sent as it is, with a warning") {
    CHECK(read_as_headers("\nA: \"1\"") == "A=\"1\";line 2 of 'f': its value is in quotes, which are sent too");
    CHECK_HAS(read_as_headers("A: 1 # old"), "A=1 # old;line 1 of 'f'");
    CHECK_HAS(read_as_headers("A: “1”"), "not ASCII");
    CHECK(read_as_headers("# none\n") == "'f' has no header");
}

TEST_CASE("an error names the file and the line, and not the secret") {
    for (const char* line : {"secret", "my secret: 1", ": secret", "\"A\": \"secret\"", "A: sec\x01ret"}) {
        const auto error = read_as_headers("B: 2\r\n"s + line);
        CHECK(error.starts_with("line 2 of 'f'"));
        CHECK_FALSE(contains(error, "sec"));
    }
    CHECK_HAS(read_as_headers("\xFF\xFE"
                              "A\0:\0"s),
              "UTF-16");
}
