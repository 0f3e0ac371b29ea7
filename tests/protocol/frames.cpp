#include "protocol/codec.hpp"

#include <doctest/doctest.h>

using namespace cofferdam::protocol;

namespace {

using frames = std::vector<std::pair<frame_type, std::string>>;

void feed(frame_decoder& decoder, std::string_view bytes, frames& seen) {
    while (!bytes.empty() && !decoder.corrupt()) {
        const auto space = decoder.prepare();
        const auto size = bytes.copy(space.data(), space.size());
        REQUIRE(size > 0);
        decoder.commit(size);
        bytes.remove_prefix(size);
        while (const auto one = decoder.next()) {
            seen.emplace_back(one->type, one->payload);
        }
    }
}

} // namespace

TEST_CASE("frames survive a split at every byte") {
    const frames sent{
        {frame_type::out, "first"}, {frame_type::input_end, ""}, {frame_type::err, std::string(300, '\0')}};
    std::string wire;
    for (const auto& [type, payload] : sent) {
        append_frames(wire, type, payload);
    }
    for (std::size_t cut = 0; cut <= wire.size(); ++cut) {
        frame_decoder decoder;
        frames seen;
        feed(decoder, std::string_view{wire}.substr(0, cut), seen);
        feed(decoder, std::string_view{wire}.substr(cut), seen);
        CHECK((seen == sent));
    }
}

TEST_CASE("a long payload becomes several frames") {
    std::string wire;
    append_frames(wire, frame_type::input, std::string((2 * max_payload) + 1, 'x'));
    frame_decoder decoder;
    frames seen;
    feed(decoder, wire, seen);
    REQUIRE(seen.size() == 3);
    CHECK(seen[1].second.size() == max_payload);
    CHECK(seen[2].second == "x");
}

TEST_CASE("an oversized or unknown frame ends the stream") {
    using namespace std::string_literals;
    for (auto wire : {"\x01\x00\x01\x00\x01"s, "\x00\x00\x00\x00\x00"s, "\x00\x00\x00\x00\x7f"s, "Error: no"s}) {
        append_frames(wire, frame_type::out, "after");
        frame_decoder decoder;
        frames seen;
        feed(decoder, wire, seen);
        CHECK(decoder.corrupt());
        CHECK(seen.empty());
    }
}

TEST_CASE("a message decodes only when it is whole") {
    const hello sent{"problem", "boot", 42, {"/a", ""}, false, {}};
    std::string wire;
    append_message(wire, sent);
    const auto payload = wire.substr(header_size);

    const auto got = decode<hello>(payload);
    REQUIRE(got.has_value());
    CHECK(got->problem == "problem");
    CHECK(got->workspace_inode == 42);
    CHECK((got->stray_mounts == sent.stray_mounts));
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
