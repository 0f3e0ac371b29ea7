#include "connection/input_queue.hpp"
#include "connection/output_buffer.hpp"
#include "connection/output_sink.hpp"

#include <doctest/doctest.h>

using namespace cofferdam;

TEST_CASE("the buffer keeps both ends, however the bytes arrive") {
    const std::string alphabet = "abcdefghijklmnopqrstuvwxyz";
    for (std::size_t limit = 0; limit <= alphabet.size() + 1; ++limit) {
        for (std::size_t step = 1; step <= alphabet.size(); ++step) {
            output_buffer buffer{limit};
            for (std::size_t at = 0; at < alphabet.size(); at += step) {
                buffer.append(std::string_view{alphabet}.substr(at, step));
            }
            CHECK(buffer.overflowed() == (limit < alphabet.size()));
            const auto retained = buffer.take();
            CHECK(retained.total_bytes == alphabet.size());
            CHECK(retained.data == (limit >= alphabet.size() ? alphabet
                                                             : alphabet.substr(0, (limit + 1) / 2) +
                                                                   alphabet.substr(alphabet.size() - (limit / 2))));
        }
    }
}

TEST_CASE("skipped bytes are counted, and end the tail before them") {
    output_buffer buffer{8};
    buffer.append("headstale");
    buffer.skip(100);
    buffer.append("en");
    const auto retained = buffer.take();
    CHECK(retained.data == "headen");
    CHECK(retained.total_bytes == 111);
}

TEST_CASE("input waits for credit, and a guest cannot grant more than a window") {
    const std::string whole((2 * protocol::stream_window) + 5, 'x');
    input_queue input;
    input.preset(whole);
    CHECK(input.take().size() == protocol::stream_window);
    CHECK(input.take().empty());
    input.grant(UINT64_MAX);
    CHECK(input.take().size() == protocol::stream_window);
    CHECK_FALSE(input.take_end());
    input.grant(9);
    CHECK(input.take().size() == 5);
    CHECK(input.take_end());
    CHECK_FALSE(input.take_end());
}

TEST_CASE("output earns credit only when it is read, and cannot pile up") {
    stream_sink output;
    const std::string block(protocol::max_payload, 'x');
    CHECK(output.write(stream::out, block));
    CHECK(output.take_credit(stream::out) == 0);
    CHECK(output.pop().value().data.size() == block.size());
    CHECK(output.take_credit(stream::err) == 0);
    CHECK(output.take_credit(stream::out) == block.size());
    int accepted = 0;
    while (accepted < 1000 && output.write(stream::err, block)) {
        ++accepted;
    }
    CHECK(accepted < 1000);
}
