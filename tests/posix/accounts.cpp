#include "posix/accounts.hpp"

#include "testing/shell.hpp"

using namespace cofferdam;

namespace {

const account_files accounts{"# old:x:7:7::/:\n"
                             "broken\n"
                             "huge:x:4294967294:1::/:/bin/sh\n"
                             "root:x:0:0:root:/root:/bin/bash\n"
                             "app:x:1001:100:An app:/srv/app:/bin/sh",
                             "users:x:100:app\nvideo:x:44:apple,app\naudio:x:29:app\nstaff:x:50:apple\n"};

} // namespace

TEST_CASE("a user is found by name or number, with the groups that list it") {
    for (const char* user : {"app", "1001"}) {
        const auto found = accounts.find(user);
        CHECK((found.ids == user_ids{1001, 100, {29, 44}}));
        CHECK(found.name == "app");
        CHECK(found.home == "/srv/app");
    }
}

TEST_CASE("a group that is given is the only one") {
    CHECK((accounts.find("app:staff").ids == user_ids{1001, 50}));
    CHECK((accounts.find("7:9").ids == user_ids{7, 9}));
}

TEST_CASE("a uid with no entry is never in root's group") {
    const auto found = accounts.find("7");
    CHECK((found.ids == user_ids{7, 7}));
    CHECK(found.name == "");
}

TEST_CASE("an unknown user or group is named") {
    CHECK_HAS(accounts.find("huge").error, "no user 'huge'");
    CHECK_HAS(accounts.find("broken").error, "no user 'broken'");
    CHECK_HAS(accounts.find("app:wheel").error, "no group 'wheel'");
}
