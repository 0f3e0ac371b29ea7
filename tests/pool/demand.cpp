#include "pool/demand.hpp"

#include <doctest/doctest.h>

using cofferdam::demand;

TEST_CASE("containers on their way count against waiting runs") {
    CHECK(demand{.waiting = 5, .starting = 1, .idle = 1, .leased = 9, .resetting = 1}.missing_for_runs() == 2);
    CHECK(demand{.waiting = 1, .starting = 3}.missing_for_runs() == 0);
}

TEST_CASE("a fresh spare is replaced when it is taken, and a reusable one is not") {
    CHECK(demand{.reusable = false, .idle = 1, .leased = 1, .spares = 2}.missing_in_all() == 1);
    CHECK(demand{.reusable = true, .idle = 1, .leased = 1, .spares = 2}.missing_in_all() == 0);
    CHECK(demand{.reusable = false, .waiting = 2, .spares = 2}.missing_in_all() == 4);
    CHECK(demand{.reusable = true, .waiting = 3, .leased = 2, .spares = 2}.missing_in_all() == 3);
}
