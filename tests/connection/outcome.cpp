#include "connection/outcome.hpp"

#include "testing/rig.hpp"

using namespace testing;

namespace {

status status_for(protocol::finished report, stop_reason reason) {
    result run_result;
    record_outcome(run_result, report, reason);
    return run_result.status;
}

} // namespace

TEST_CASE("a command that ended before the stop reached it keeps its own end") {
    CHECK(status_for({.exit_code = 0}, stop_reason::timeout) == status::exited);
    CHECK(status_for({.signal = 11}, stop_reason::cancellation) == status::signaled);
}

TEST_CASE("a stop that reached the command names its reason") {
    CHECK(status_for({.exit_code = 0, .stopped = true}, stop_reason::timeout) == status::timed_out);
    CHECK(status_for({.signal = 9, .stopped = true, .oom_killed = true}, stop_reason::timeout) == status::timed_out);
    CHECK(status_for({.signal = 9, .stopped = true}, stop_reason::cancellation) == status::cancelled);
    CHECK(status_for({.signal = 9, .stopped = true}, stop_reason::none) == status::timed_out);
}

TEST_CASE("out of memory takes both the kernel's count and its signal") {
    CHECK(status_for({.signal = 9, .oom_killed = true}, stop_reason::none) == status::out_of_memory);
    CHECK(status_for({.signal = 9}, stop_reason::none) == status::signaled);
    CHECK(status_for({.exit_code = 137, .oom_killed = true}, stop_reason::none) == status::exited);
}
