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

std::string started_with_output() {
    return encode_messages(protocol::hello{}, protocol::started{}) + frame_of(frame_type::out, "so far");
}

/// Announces 4 GiB of output.
std::string oversized_header() {
    return std::string(4, '\xff') + static_cast<char>(frame_type::out);
}

std::string truncated_report() {
    return encode_messages(protocol::finished{}).substr(0, 20);
}

options with_fake_guest(const folder& client_folder) {
    auto settings = with_client_script(client_folder, R"(
        run) if [[ -e wire ]]; then cat wire; until [[ -e ended ]]; do sleep 0.02; done; exit 137; fi ;;
        kill | rm) if [[ -e stuck ]]; then echo frozen >&2; exit 1; elif [[ -e wire ]]; then touch ended; exit; fi ;;)");
    settings.start_timeout = 4s;
    return settings;
}

struct fixture {
    /// The guest sends `wire`. Then it exits, or is silent until it is killed.
    outcome_ptr run_with_guest_bytes(const std::string& wire, bool exits = false) {
        client_folder.write("wire", wire);
        if (exits) {
            client_folder.write("ended", "");
        }
        auto done = test_rig.run(reused("true").timeout(200ms));
        test_rig.settle();
        CHECK(std::filesystem::remove(client_folder / "ended"));
        std::filesystem::remove(client_folder / "wire");
        test_rig.check_recovered();
        return done;
    }

    folder client_folder;
    recovery_rig test_rig{with_fake_guest(client_folder)};
};

} // namespace

TEST_CASE_FIXTURE(fixture, "an oversized, malformed or out-of-order frame loses the container, and keeps the output") {
    for (const auto& bad_frame : {oversized_header(), std::string(5, '\0'), frame_of(frame_type::finished, "x"),
                                  encode_messages(protocol::started{}), encode_messages(protocol::reset_done{})}) {
        // The host ignores everything that follows a bad frame.
        const auto done =
            run_with_guest_bytes(started_with_output() + bad_frame + encode_messages(protocol::finished{}));
        CHECK(done->code == errc::container_lost);
        CHECK(done->out.data == "so far");
    }
    CHECK(run_with_guest_bytes(encode_messages(protocol::hello{}, protocol::finished{}))->code == errc::container_lost);
}

TEST_CASE_FIXTURE(fixture, "a report that is cut off is no result") {
    CHECK(run_with_guest_bytes(started_with_output() + truncated_report(), true)->code == errc::container_lost);
    CHECK(run_with_guest_bytes(started_with_output() + truncated_report())->status == status::timed_out);
}

TEST_CASE_FIXTURE(fixture, "a guest that goes silent is killed, and its output is kept") {
    const auto done = run_with_guest_bytes(started_with_output());
    CHECK(done->status == status::timed_out);
    CHECK(done->out.data == "so far");
}

TEST_CASE_FIXTURE(fixture, "a guest that does not begin with hello is given no command") {
    CHECK(run_with_guest_bytes(oversized_header())->code == errc::start_failed);
    CHECK(run_with_guest_bytes(encode_messages(protocol::started{}, protocol::hello{}))->code == errc::start_failed);
    CHECK(run_with_guest_bytes("")->code == errc::start_timeout);
}

TEST_CASE("a kill that does not work is not reported as a timeout") {
    const folder client_folder;
    client_folder.write("wire", started_with_output());
    client_folder.write("stuck", "");
    auto settings = with_fake_guest(client_folder);
    settings.stop_timeout = 300ms;
    rig test_rig{settings};
    test_rig.expected_shutdown = errc::stop_unconfirmed;
    const auto done = test_rig.run(fresh("true").timeout(100ms));
    CHECK(done->code == errc::stop_unconfirmed);
    CHECK(done->out.data == "so far");
}
