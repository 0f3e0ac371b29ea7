#include "scheduler/admission.hpp"

#include <doctest/doctest.h>

using namespace cofferdam;

namespace {

/// Runs are named by one letter each. `admitted` and `rejected` spell what happened to them.
class admission_fixture {
public:
    admission_fixture(admission::limits max, std::shared_ptr<scheduler> policy) : rules_(max, std::move(policy)) {}

    void enter(char name, const request& req = request::script("")) {
        auto& added = runs_[name];
        added.settings = req.values();
        added.entry.settings = &added.settings;
        added.entry.id = runs_.size();
        added.entry.on_change = [this, name, &added] {
            if (added.entry.state != admission::state::outside) {
                (added.entry.state == admission::state::admitted ? admitted : rejected) += name;
            }
        };
        rules_.enter(added.entry);
    }

    void enter_all(std::string_view names, const std::string& tenant) {
        for (const char name : names) {
            enter(name, request::script("").tenant(tenant));
        }
    }

    void leave(char name) { rules_.leave(runs_.at(name).entry); }

    /// Ends runs in the order of their admission, until none is left.
    void drain() {
        for (std::size_t next = 0; next < admitted.size(); ++next) { // NOLINT(modernize-loop-convert): it grows.
            leave(admitted[next]);
        }
        CHECK(rules_.queued() + rules_.running() + rules_.reserved_memory() == 0);
    }

    std::string admitted;
    std::string rejected;

private:
    struct run {
        request::contents settings;
        admission::entry entry;
    };
    admission rules_;
    std::map<char, run> runs_;
};

} // namespace

TEST_CASE("first come, first served, within the limits") {
    admission_fixture runs{{.running = 2, .queued = 2}, schedulers::first_come_first_served()};
    runs.enter_all("abcde", "");
    CHECK(runs.admitted == "ab");
    CHECK(runs.rejected == "e");
    runs.leave('c');
    runs.enter('f');
    runs.drain();
    CHECK(runs.admitted == "abdf");
}

TEST_CASE("with no queue, a run is admitted or refused at once") {
    admission_fixture runs{{.running = 1, .queued = 0}, schedulers::first_come_first_served()};
    runs.enter_all("ab", "");
    CHECK(runs.admitted == "a");
    CHECK(runs.rejected == "b");
}

TEST_CASE("a run that waits for memory is not overtaken") {
    admission_fixture runs{{.memory = 100}, schedulers::first_come_first_served()};
    runs.enter('a', request::script("").memory(60));
    runs.enter('b', request::script("").memory(90));
    runs.enter('c', request::script("").memory(10));
    CHECK(runs.admitted == "a");
    runs.leave('a');
    CHECK(runs.admitted == "abc");
}

TEST_CASE("priorities order the queue, and a full one rejects its lowest-priority run") {
    admission_fixture runs{{.running = 1, .queued = 3}, schedulers::by_priority()};
    for (const auto& [name, level] : {std::pair{'a', 0}, {'b', -1}, {'c', 5}, {'d', 5}, {'e', 9}}) {
        runs.enter(name, request::script("").priority(level));
    }
    runs.drain();
    CHECK(runs.admitted == "aecd");
    CHECK(runs.rejected == "b");
}

TEST_CASE("tenants are admitted round-robin") {
    admission_fixture runs{{.running = 1}, schedulers::fair_share()};
    runs.enter_all("abcde", "flood");
    runs.enter_all("XY", "quiet");
    runs.drain();
    CHECK(runs.admitted == "abXcYde");
}

TEST_CASE("a tenant has a cap, which others do not wait for") {
    admission_fixture runs{{.running = 10}, schedulers::fair_share(2)};
    runs.enter_all("abcd", "flood");
    runs.enter_all("X", "quiet");
    CHECK(runs.admitted == "abX");
    runs.leave('a');
    CHECK(runs.admitted == "abXc");
}

TEST_CASE("a tenant that fills the queue loses its own runs") {
    admission_fixture runs{{.running = 2, .queued = 3}, schedulers::fair_share()};
    runs.enter_all("abcdef", "flood");
    runs.enter_all("X", "quiet");
    CHECK(runs.rejected == "fe");
    runs.leave('a');
    CHECK(runs.admitted == "abX");
}

TEST_CASE("fair_share serves tenants in proportion to their weights, even one run at a time") {
    admission_fixture one{{.running = 1}, schedulers::fair_share({{"heavy", 2.0}})};
    one.enter('-');
    one.enter_all("abcd", "light");
    one.enter_all("ABCDEF", "heavy");
    one.drain();
    CHECK(one.admitted == "-AaBCbDEcFd");
    CHECK_THROWS_AS(schedulers::fair_share({{"none", 0.0}}), std::invalid_argument);
}

TEST_CASE("a heavy tenant at its cap does not hold up a light one") {
    admission_fixture capped{{.running = 9}, schedulers::fair_share({{"heavy", 100.0}}, 2)};
    capped.enter_all("ABC", "heavy");
    capped.enter_all("abc", "light");
    CHECK(capped.admitted == "ABab");
    capped.drain();
}
