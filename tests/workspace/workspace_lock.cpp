#include "workspace/workspace_lock.hpp"

#include "testing/trees.hpp"

#include <cofferdam/sqlite_store.hpp>

#include <boost/asio/io_context.hpp>

using namespace cofferdam;
using namespace std::chrono_literals;

namespace {

/// Stored workspaces without a runner.
struct lock_fixture {
    /// One caller that wants a workspace.
    struct contender {
        contender(const workspaces& owner, const std::string& tenant, clock::time_point deadline = never)
            : op(owner.get_executor()), lock(std::in_place, detail::workspaces_impl::of(owner), tenant, op),
              task(op.strand(), lock->acquire(op, deadline)) {}

        operation op;
        std::optional<workspace::workspace_lock> lock;
        background_task task;
    };

    template <class Condition>
    void run_until(Condition done) {
        for (const auto deadline = after(30s); !done();) {
            REQUIRE(clock::now() < deadline);
            context.restart();
            context.run_one_for(10ms);
        }
    }

    error_code outcome(const contender& caller) {
        std::optional<error_code> error;
        run_until([&] { return caller.task.done(); });
        if (!caller.task.failed()) {
            return {};
        }
        spawn(context.get_executor(), caller.task.join(), [&](const failure& cause) { error = cause.code(); });
        run_until([&] { return error.has_value(); });
        return *error;
    }

    testing::folder base;
    asio::io_context context;
    workspaces files{context.get_executor(), open_sqlite_store(base / "store"), base / "folders"};
};

} // namespace

TEST_CASE_FIXTURE(lock_fixture, "a workspace lock is granted in order, and a wait for it can end early") {
    contender first{files, "a"};
    contender impatient{files, "a", after(5ms)};
    contender cancelled{files, "a"};
    const contender last{files, "a"};
    const contender other_tenant{files, "b"};
    CHECK_FALSE(first.lock->must_wait());
    CHECK_FALSE(outcome(first));
    CHECK_FALSE(outcome(other_tenant));
    CHECK(outcome(impatient) == errc::workspace_busy);
    cancelled.op.cancel(asio::cancellation_type::total);
    CHECK(outcome(cancelled) == asio::error::operation_aborted);
    impatient.lock.reset();
    cancelled.lock.reset();
    CHECK(last.lock->must_wait());
    first.lock.reset();
    CHECK_FALSE(outcome(last));
}

TEST_CASE_FIXTURE(lock_fixture, "a workspace lock waits for another user of the store") {
    auto holder = open_sqlite_store(base / "store")->lock_for("a");
    REQUIRE(holder->try_take());
    CHECK(outcome(contender{files, "a", after(10ms)}) == errc::workspace_busy);
    const contender waiter{files, "a"};
    holder.reset();
    CHECK_FALSE(outcome(waiter));
}

TEST_CASE_FIXTURE(lock_fixture, "an operation that changes a workspace waits for its lock, and reports its failure") {
    contender holder{files, "a"};
    REQUIRE_FALSE(outcome(holder));
    std::vector<std::string> errors;
    const auto record_error = [&](error_code error, const workspace_report& report) {
        CHECK(error == errc::invalid_request);
        errors.push_back(report.error);
    };
    files.async_restore("a", "v1", record_error);
    files.async_list("a", "", record_error);
    run_until([&] { return errors.size() == 1; });
    holder.lock.reset();
    run_until([&] { return errors.size() == 2; });
    CHECK(join(errors) == "there is no workspace of 'a', there is no snapshot 'v1' of 'a'");
}
