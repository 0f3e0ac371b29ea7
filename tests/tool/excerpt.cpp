#include "tool/excerpt.hpp"

#include "base/encoding.hpp"
#include "base/json_writer.hpp"
#include "connection/output_buffer.hpp"
#include "testing/shell.hpp"

#include <algorithm>
#include <random>

using namespace cofferdam;

namespace {

output written(const std::string& bytes, std::size_t limit = 1UL << 20U) {
    output_buffer buffer{limit};
    buffer.append(bytes);
    return buffer.take();
}

} // namespace

TEST_CASE("output is trimmed, but for its first line's indentation") {
    const auto [out, err] = tools::excerpt(written("\n \n  a\n b \r\n\n"), written(" \n\t"), 512);
    CHECK(out == "  a\n b");
    CHECK(err == "");
    CHECK(tools::excerpt(written("a\xff"), {}, 512).out == "a�");
}

TEST_CASE("output is read as a terminal would show it") {
    for (const auto& [bytes, text] : {std::pair{"\x1b[1;38;5;9mred\x1b(B\x1b[m", "red"},
                                      {"a\n10%\r20%\r\x1b[2K\x1b[1Gdone\r\nb", "a\ndone\r\nb"},
                                      {"kept\r", "kept"},
                                      {"\x1b]8;;http://x\x1b\\link\x1b]8;;\a", "link"},
                                      {"a\n|\bé\b\b\b-", "a\n-"},
                                      {"\x1b]unended\nnext", "\x1b]unended\nnext"}}) {
        CHECK(tools::excerpt(written(bytes), {}, 512).out == text);
    }
}

TEST_CASE("long output keeps its head and tail, and counts what the runner dropped too") {
    for (const std::size_t limit : {100UL, 4096UL, 1UL << 20U}) {
        const auto text = tools::excerpt(written("<" + std::string(99'998, 'x') + ">\n", limit), {}, 1000).out;
        const auto retained = static_cast<std::size_t>(std::ranges::count(text, 'x')) + 2;
        CHECK(text.starts_with("<x"));
        CHECK(text.ends_with("x>"));
        CHECK(retained >= std::min(limit - 1, 950UL));
        CHECK_HAS(text, "x\n[... " + std::to_string(100'000 - retained) + " bytes left out ...]\nx");
    }
}

TEST_CASE("a short stream leaves its share to the other") {
    const auto [out, err] = tools::excerpt(written(std::string(900, 'x')), written(std::string(100, 'y')), 1000);
    CHECK(out.size() + err.size() == 1000);
    CHECK(tools::excerpt(written(std::string(9000, 'x')), written("the cause"), 1000).err == "the cause");
}

TEST_CASE("any bytes stay within the budget, and no character is cut") {
    std::mt19937 random{1};
    const std::array<std::string, 8> parts{"a", "é", "€", "😀", "\n", "\"", std::string(1, '\0'), "\x80"};
    for (int round = 0; round < 300; ++round) {
        const std::size_t kinds = round % 2 == 0 ? 7 : 8;
        std::array<std::string, 2> streams;
        for (auto& stream : streams) {
            for (auto count = random() % 400; count > 0; --count) {
                stream += parts.at(random() % kinds);
            }
        }
        const std::size_t budget = 512 + (random() % 500);
        const auto [out, err] = tools::excerpt(written(streams[0]), written(streams[1]), budget);
        CHECK(json_text(out + err).size() - 2 <= budget);
        CHECK_FALSE(repair_utf8(out + err).has_value());
        CHECK((kinds == 8 || !contains(out + err, "�")));
    }
}
