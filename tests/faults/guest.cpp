// A guest that breaks the protocol. A script plays it, while the file `wire` exists.

#include "protocol/codec.hpp"
#include "testing/faults.hpp"
#include "testing/wire.hpp"

using namespace testing;
using protocol::frame_type;

namespace {

std::string frame_of(frame_type type, std::string_view payload) {
    std::string wire;
    protocol::append_frames(wire, type, payload);
    return wire;
}

std::string under_way() {
    return wire_of(protocol::hello{}, protocol::started{}) + frame_of(frame_type::out, "so far");
}

/// Announces 4 GiB of output.
std::string oversized() {
    return std::string(4, '\xff') + static_cast<char>(frame_type::out);
}

std::string cut_off() {
    return wire_of(protocol::finished{}).substr(0, 20);
}

options with_guest(const folder& home) {
    auto settings = with_client(home, R"(
        run) if [[ -e wire ]]; then cat wire; until [[ -e ended ]]; do sleep 0.02; done; exit 137; fi ;;
        kill | rm) if [[ -e stuck ]]; then echo frozen >&2; exit 1; elif [[ -e wire ]]; then touch ended; exit; fi ;;)");
    settings.start_timeout = 4s;
    return settings;
}

struct fixture {
    /// The guest sends `wire`. Then it exits, or is silent until it is killed.
    pending play(const std::string& wire, bool exits = false) {
        home.write("wire", wire);
        if (exits) {
            home.write("ended", "");
        }
        auto done = box.run(reused("true").timeout(200ms));
        box.settle();
        CHECK(std::filesystem::remove(home / "ended"));
        std::filesystem::remove(home / "wire");
        box.check_recovered();
        return done;
    }

    folder home;
    recovering box{with_guest(home)};
};

} // namespace

TEST_CASE_FIXTURE(fixture, "an oversized, malformed or out-of-order frame loses the container, and keeps the output") {
    for (const auto& offence : {oversized(), std::string(5, '\0'), frame_of(frame_type::finished, "x"),
                                wire_of(protocol::started{}), wire_of(protocol::reset_done{})}) {
        // What follows an offence is not believed.
        const auto done = play(under_way() + offence + wire_of(protocol::finished{}));
        CHECK(done->code == errc::container_lost);
        CHECK(done->out.data == "so far");
    }
    CHECK(play(wire_of(protocol::hello{}, protocol::finished{}))->code == errc::container_lost);
}

TEST_CASE_FIXTURE(fixture, "a report that is cut off is no result") {
    CHECK(play(under_way() + cut_off(), true)->code == errc::container_lost);
    CHECK(play(under_way() + cut_off())->status == status::timed_out);
}

TEST_CASE_FIXTURE(fixture, "a guest that goes silent is killed, and its output is kept") {
    const auto done = play(under_way());
    CHECK(done->status == status::timed_out);
    CHECK(done->out.data == "so far");
}

TEST_CASE_FIXTURE(fixture, "a guest that does not begin with hello is given no command") {
    CHECK(play(oversized())->code == errc::start_failed);
    CHECK(play(wire_of(protocol::started{}, protocol::hello{}))->code == errc::start_failed);
    CHECK(play("")->code == errc::start_timeout);
}

TEST_CASE("a kill that does not work is not reported as a timeout") {
    const folder home;
    home.write("wire", under_way());
    home.write("stuck", "");
    auto settings = with_guest(home);
    settings.stop_timeout = 300ms;
    rig box{settings};
    box.expected_shutdown = errc::stop_unconfirmed;
    const auto done = box.run(fresh("true").timeout(100ms));
    CHECK(done->code == errc::stop_unconfirmed);
    CHECK(done->out.data == "so far");
}
