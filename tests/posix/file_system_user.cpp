#include "posix/file_system_user.hpp"

#include <doctest/doctest.h>

#include <latch>
#include <thread>

#include <sys/prctl.h>

using namespace cofferdam;

TEST_CASE("threads that change their user at the same time leave the process dumpable") {
    REQUIRE(::prctl(PR_GET_DUMPABLE) == 1);
    std::latch first_is_inside{1};
    std::latch second_is_inside{1};
    // The second thread enters while the flag is off, and is the last to leave.
    std::thread first{[&] {
        as_file_system_user(1000, 1000, [&] {
            first_is_inside.count_down();
            second_is_inside.wait();
        });
    }};
    first_is_inside.wait();
    as_file_system_user(1000, 1000, [&] {
        second_is_inside.count_down();
        first.join();
    });
    CHECK(::prctl(PR_GET_DUMPABLE) == 1);
}
