#include "protocol/codec.hpp"

#include <doctest/doctest.h>

namespace cofferdam::protocol {
namespace {

using frame_list = std::vector<std::pair<frame_type, std::string>>;

void feed_decoder(frame_decoder& decoder, std::string_view bytes, frame_list& received) {
    while (!bytes.empty() && !decoder.corrupt()) {
        const auto space = decoder.prepare();
        const auto size = bytes.copy(space.data(), space.size());
        REQUIRE(size > 0);
        decoder.commit(size);
        bytes.remove_prefix(size);
        while (const auto next_frame = decoder.next()) {
            received.emplace_back(next_frame->type, next_frame->payload);
        }
    }
}

} // namespace

TEST_CASE("frames survive a split at every byte") {
    const frame_list sent{
        {frame_type::out, "first"}, {frame_type::input_end, ""}, {frame_type::err, std::string(300, '\0')}};
    std::string encoded;
    for (const auto& [type, payload] : sent) {
        append_frames(encoded, type, payload);
    }
    for (std::size_t cut = 0; cut <= encoded.size(); ++cut) {
        frame_decoder decoder;
        frame_list received;
        feed_decoder(decoder, std::string_view{encoded}.substr(0, cut), received);
        feed_decoder(decoder, std::string_view{encoded}.substr(cut), received);
        CHECK((received == sent));
    }
}

TEST_CASE("a long payload becomes several frames") {
    std::string encoded;
    append_frames(encoded, frame_type::input, std::string((2 * max_payload) + 1, 'x'));
    frame_decoder decoder;
    frame_list received;
    feed_decoder(decoder, encoded, received);
    REQUIRE(received.size() == 3);
    CHECK(received[1].second.size() == max_payload);
    CHECK(received[2].second == "x");
}

TEST_CASE("an oversized or unknown frame ends the stream") {
    using namespace std::string_literals;
    for (auto encoded : {"\x01\x00\x01\x00\x01"s, "\x00\x00\x00\x00\x00"s, "\x00\x00\x00\x00\x7f"s, "Error: no"s}) {
        append_frames(encoded, frame_type::out, "after");
        frame_decoder decoder;
        frame_list received;
        feed_decoder(decoder, encoded, received);
        CHECK(decoder.corrupt());
        CHECK(received.empty());
    }
}

TEST_CASE("a message decodes only when it is whole") {
    const hello sent{"problem", "boot", 42, {"7"}, {"/a", ""}, false, {}, {}, false, {}};
    std::string encoded;
    append_message(encoded, sent);
    const auto payload = encoded.substr(header_size);

    const auto decoded = decode<hello>(payload);
    REQUIRE(decoded.has_value());
    CHECK(decoded->problem == "problem");
    CHECK(decoded->workspace_inode == 42);
    CHECK((decoded->stray_mounts == sent.stray_mounts));
    for (std::size_t size = 0; size < payload.size(); ++size) {
        CHECK_FALSE(decode<hello>(payload.substr(0, size)).has_value());
    }
    CHECK_FALSE(decode<hello>(payload + 'x').has_value());
}

TEST_CASE("claimed sizes and values out of range are refused") {
    const std::string huge(8, '\xff');
    CHECK_FALSE(decode<reset_done>(huge).has_value());
    CHECK_FALSE(decode<hello>(std::string(24, '\0') + huge).has_value());
    CHECK_FALSE(decode<started>(huge).has_value());
    CHECK_FALSE(decode<skipped>(huge + huge).has_value());
}

TEST_CASE("a command carries its file request, and an unknown verb is refused") {
    command sent;
    sent.file = {file_verb::send_changes, "a/b", 1, 2, 3, false, true, false, true};
    std::string encoded;
    append_message(encoded, sent);
    auto decoded = decode<command>(encoded.substr(header_size));
    REQUIRE(decoded.has_value());
    CHECK((decoded->file.fields() == sent.file.fields()));

    sent.file.verb = static_cast<file_verb>(static_cast<int>(file_verb::restore_home) + 1);
    encoded.clear();
    append_message(encoded, sent);
    CHECK_FALSE(decode<command>(encoded.substr(header_size)).has_value());
}

} // namespace cofferdam::protocol
