// Messages as lines and as transfers.

#include "base/json_writer.hpp"
#include "rpc/output_queue.hpp"

#include <doctest/doctest.h>

using namespace cofferdam;
using namespace cofferdam::rpc;

namespace {

message with_output(std::string bytes, bool in_parts = false) {
    message whole{R"({"id":1})", {{7, "stdout", std::move(bytes)}}};
    whole.in_parts = in_parts;
    return whole;
}

std::string take_bytes(output_queue& queue) {
    auto next = queue.take();
    if (next.write) {
        next.write([&](std::string_view piece) { next.bytes += piece; });
    }
    return next.bytes;
}

std::string describe_lines(const std::vector<input_line>& lines) {
    std::string text;
    for (const auto& line : lines) {
        text += line.text + '!' + line.error;
        for (const auto& part : line.parts) {
            text += '|' + part;
        }
        text += ';';
    }
    return text;
}

} // namespace

TEST_CASE("data that is encoded in pieces gives the JSON of the whole, wherever a piece ends") {
    for (const std::string unit : {"a€😀\xc2\x85\"", "😀\x80\x80\x80\x80\xe2\x82"}) {
        for (std::size_t shift = 0; shift < unit.size(); ++shift) {
            std::string bytes(shift, 'x');
            while (bytes.size() < 100'000) {
                bytes += unit;
            }
            json_object expected;
            expected.number("id", 1);
            expected.text_with_exact_bytes("stdout", bytes);
            CHECK((to_json(with_output(bytes)) == expected.finish()));
        }
    }
}

TEST_CASE("transfers and lines survive a split at every byte") {
    const std::string stream = "#1 3 2 0 4\n{}a#2 5 2 3\n[]\n#\n\nline\n# comment\n#1 3\nbcd";
    for (std::size_t cut = 1; cut < stream.size(); ++cut) {
        transfer_splitter splitter{100, 100};
        auto found = describe_lines(splitter.feed(stream.substr(0, cut)));
        found += describe_lines(splitter.feed(stream.substr(cut)));
        CHECK(found == "[]!|\n#\n;line!;# comment!;{}!||abcd;");
    }
}

TEST_CASE("a wrong or oversized transfer fails alone") {
    const auto split = [](const std::string& stream) {
        return describe_lines(transfer_splitter{20, 10}.feed(stream + "next\n"));
    };
    CHECK(split("#1 2\nab") == "!the chunk is not a part of the transfer 1;next!;");
    CHECK(split("#1 3 2\nabc") == "!the chunk is not a part of the transfer 1;next!;");
    CHECK(split("#1 1 2\na#1 1 2\nb") == "!the transfer 1 has no JSON, or has already begun;next!;");
    CHECK(split("#1 11 2 9\n{}123456789") == "{}!the message is over the limit of 10 bytes;next!;");
    CHECK(split("#1 7 2 8\n{}12345#2 6 2 4\n[]1234") ==
          "[]!the incomplete transfers are over the limit of 10 bytes;next!;");
}

TEST_CASE("small messages and other transfers pass between the chunks of a large one") {
    const std::string large(5 * outgoing_transfer::chunk_size, 'l');
    const std::string medium(outgoing_transfer::chunk_size, 'm');
    output_queue queue;
    queue.push(with_output(large, true));
    auto stream = take_bytes(queue);
    queue.push(with_output(medium, true));
    queue.push(with_output("s", true));
    queue.push("plain");
    while (!queue.empty()) {
        stream += take_bytes(queue);
    }
    CHECK(queue.size() == 0);
    const std::string json = R"({"id":1,"stdout_part":0}!|)";
    CHECK((describe_lines(transfer_splitter{100, SIZE_MAX}.feed(stream)) ==
           json + "s;plain!;" + json + medium + ';' + json + large + ';'));
}
