#include "testing/rig.hpp"
#include "testing/trees.hpp"

#include <cofferdam/rules.hpp>
#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <atomic>

using namespace testing;

namespace {

/// A runner with stored workspaces, whose store can be made to fail at one step.
struct fixture {
    explicit fixture(options settings = test_options(), std::shared_ptr<policy::gate> gate = policy::allow_all())
        : host(std::move(settings), std::move(gate)) {}

    [[nodiscard]] request in(std::string tenant, std::string script) const {
        return reused(std::move(script)).tenant(std::move(tenant)).stored_workspace(files);
    }

    /// `start` begins an operation of `files` with the handler that it is given.
    template <class Start>
    workspace_report await(Start start) {
        std::optional<workspace_report> report;
        start([&](error_code error, workspace_report outcome) {
            CHECK(error.failed() == !outcome.error.empty());
            report = std::move(outcome);
        });
        host.until([&] { return report.has_value(); });
        return *report;
    }

    folder base;
    std::atomic<const char*> failing_step = "";
    rig host;
    std::shared_ptr<store> backing_store =
        observe_store(open_sqlite_store(base / "store"), [this](std::string_view step) {
            if (step == failing_step.load()) {
                throw std::runtime_error{"out of order"};
            }
        });
    std::shared_ptr<workspaces> files =
        std::make_shared<workspaces>(host.context.get_executor(), backing_store, base / "folders");
};

} // namespace

TEST_CASE_FIXTURE(fixture, "a run's changes are listed, and come back without the folder") {
    host.run_stdout(in("a", "echo 1 >old; echo 2 >changed"));
    const auto report =
        host.run(in("a", "rm old; echo 3 >changed; mkdir d; echo 'echo hi' >d/x; chmod +x d/x; mkfifo p; exit 1"))
            ->sync.value();
    CHECK(join(report.created) == "d, d/x");
    CHECK(join(report.modified) == "changed");
    CHECK(join(report.deleted) == "old");
    CHECK(join(report.skipped) == "p");
    std::filesystem::remove_all(base / "folders");
    CHECK(host.run_stdout(in("a", "d/x; ls; echo 4 >>changed; touch d/y")) == "hi\nchanged\nd\n");
}

TEST_CASE_FIXTURE(fixture, "a timeout and a cancellation sync too, once the command has stopped") {
    const auto writer = [](const std::string& name) {
        return "setsid sh -c 'while :; do echo x >>" + name + "; done' & wait";
    };
    with_enough_time(300ms, [&](auto limit) {
        CHECK(host.run(in("a", writer("one")).timeout(limit))->status == status::timed_out);
        return std::filesystem::exists(files->folder_of("a") / "one");
    });
    const auto cancelled = host.begin(in("a", writer("two")).isolation(isolation::fresh));
    host.until_exists(files->folder_of("a") / "two");
    cancelled->cancel();
    CHECK(host.finish(cancelled)->code == asio::error::operation_aborted);
    CHECK(join(cancelled->sync.value().created) == "two");
    CHECK(cancelled->sync->modified.empty());
    CHECK(host.run(in("a", "true"))->sync.value().modified.empty());
}

TEST_CASE_FIXTURE(fixture, "a failed sync is reported, and the next one stores the files") {
    host.run_stdout(in("a", "touch old"));
    failing_step = "commit";
    const auto done = host.run(in("a", "rm old; echo 1 | tee new"));
    CHECK(done->code == errc::sync_failed);
    CHECK(done->out.data == "1\n");
    CHECK(done->exit_code == 0);
    CHECK_HAS(done->sync.value().error, "out of order");
    CHECK(backing_store->list({"a", ""}).contains("old"));

    for (const char* step : {"lock_for", "revision"}) {
        failing_step = step;
        const auto not_run = host.run(in("a", "true"));
        CHECK(not_run->code == errc::store_failed);
        CHECK_FALSE(not_run->sandboxed);
    }
    failing_step = "";
    const auto next = host.run(in("a", "true"))->sync.value();
    CHECK(join(next.created) == "new");
    CHECK(join(next.deleted) == "old");
}

TEST_CASE("runs on one workspace run one at a time, in order, and keep no other tenant waiting") {
    auto settings = test_options();
    settings.admission.max_running = 2;
    settings.admission.max_queued = 10;
    fixture test{settings};
    auto& host = test.host;
    std::vector runs{host.begin(test.in("a", "touch held; until [ -e go ]; do sleep .01; done"))};
    host.until_exists(test.files->folder_of("a") / "held");
    CHECK(host.run(test.in("a", "true").queue_timeout(20ms))->code == errc::workspace_busy);
    for (int i = 0; i < 10; ++i) {
        runs.push_back(host.begin(test.in("a", "printf " + std::to_string(i) + " >>order")));
    }
    CHECK(host.run(test.in("a", "true"))->code == errc::queue_full);
    CHECK(host.run_stdout(test.in("b", "ls")) == "");
    runs[4]->cancel(asio::cancellation_type::total);
    CHECK(host.finish(runs[4])->status == status::cancelled);
    output_of("touch " + (test.files->folder_of("a") / "go").native());
    host.finish(runs.back());
    CHECK(host.run_stdout(test.in("a", "cat order")) == "012456789");
    CHECK(host.runner.stats().queued == 0);
}

TEST_CASE_FIXTURE(fixture, "a tenant is data") {
    using namespace std::string_literals;
    for (const auto& tenant :
         {"../../x"s, "/"s, "a\0b"s, "a\0c"s, "'; DROP TABLE trees; --"s, std::string(1024, '\xff')}) {
        CHECK(host.run_stdout(in(tenant, "ls; touch mine")) == "");
        CHECK(files->folder_of(tenant).parent_path().parent_path() == base / "folders");
    }
    CHECK(backing_store->catalogue().size() == 6);
    CHECK_HAS(host.run(in("", "true"))->error, "needs a tenant");
    CHECK_HAS(host.run(in("a", "true").workspace(base.path()))->error, "not both");
}

TEST_CASE("a refused run touches no workspace") {
    fixture test{test_options(), policy::rules::parse(R"({"default": "block"})")};
    test.failing_step = "lock_for";
    CHECK(test.host.run(test.in("a", "true"))->status == status::blocked);
    CHECK(std::filesystem::is_empty(test.base / "folders"));
}

TEST_CASE_FIXTURE(fixture, "read-only and prewarmed") {
    CHECK(host.prewarm(in("a", ""), 1).containers == 1);
    host.run_stdout(in("a", "echo 1 >f"));
    CHECK(host.runner.stats().containers_started == 1);
    const auto done = host.run(in("a", "cat f; rm f").stored_workspace(files, access::read_only));
    CHECK(done->out.data == "1\n");
    CHECK(done->exit_code == 1);
    CHECK_FALSE(done->sync.has_value());
}

TEST_CASE_FIXTURE(fixture, "snapshot, restore, fork, remove and collect") {
    host.run_stdout(in("a", "printf shared >s; printf first >f"));
    const auto snapshot = [&](auto done) { files->async_snapshot("a", "v1", done); };
    CHECK(await(snapshot).error == "");
    CHECK_HAS(await(snapshot).error, "exists already");
    host.run_stdout(in("a", "printf second >f"));
    CHECK(await([&](auto done) { files->async_fork("a", "", "b", done); }).error == "");
    CHECK_HAS(await([&](auto done) { files->async_fork("a", "v1", "b", done); }).error, "exists already");
    CHECK_HAS(await([&](auto done) { files->async_fork("a", "", "a", done); }).error, "exists already");
    CHECK_HAS(await([&](auto done) { files->async_restore("a", "v2", done); }).error, "no snapshot 'v2' of 'a'");

    failing_step = "begin";
    host.run(in("a", "touch unsynced"));
    failing_step = "";
    const auto restored = await([&](auto done) { files->async_restore("a", "v1", done); });
    const auto unsynced = await([&](auto done) { files->async_catalogue(done); }).catalogue.at(1).name.snapshot;
    CHECK_HAS(restored.warning, "snapshot '" + unsynced);
    CHECK(await([&](auto done) { files->async_remove("a", unsynced, done); }).error == "");
    CHECK(host.run_stdout(in("a", "ls; cat f")) == "f\ns\nfirst");
    CHECK(host.run_stdout(in("b", "cat f")) == "second");

    const auto collect = [&](auto done) { files->async_collect_garbage(done); };
    CHECK(await(collect).freed_bytes == 0);
    CHECK(await([&](auto done) { files->async_remove("b", "", done); }).error == "");
    CHECK_FALSE(std::filesystem::exists(files->folder_of("b")));
    CHECK(await(collect).freed_bytes == 6);
    CHECK(await([&](auto done) { files->async_catalogue(done); }).catalogue.size() == 2);
    CHECK(await([&](auto done) { files->async_list("a", "v1", done); }).files.at("s").size == 6);
}

TEST_CASE_FIXTURE(fixture, "a prewarm follows a workspace whose folder a restore has replaced") {
    host.run_stdout(in("a", "echo 1 >f"));
    CHECK(await([&](auto done) { files->async_snapshot("a", "v1", done); }).error == "");
    CHECK(host.prewarm(in("a", ""), 1).containers == 1);
    const auto before = own_containers();
    CHECK(await([&](auto done) { files->async_restore("a", "v1", done); }).error == "");
    CHECK(host.run_stdout(in("a", "cat f")) == "1\n");
    host.settle();
    CHECK(host.runner.stats().containers.total() == 1);
    CHECK_FALSE(contains(own_containers(), before));
}

TEST_CASE_FIXTURE(fixture, "read-only runs of a workspace share its lock, and a writer keeps its place among them") {
    host.run_stdout(in("a", "echo 1 >file"));
    const auto reading = [&](const std::string& script) {
        return in("a", script).stored_workspace(files, access::read_only);
    };
    auto reader = host.get<sandbox>(host.runner.async_open(reading(""))).take_value();
    CHECK(host.run_stdout(reading("cat file").queue_timeout(1min)) == "1\n");
    CHECK(host.prewarm(reading(""), 0).error == "");

    const auto writer = host.begin(in("a", "echo 2 >file"));
    host.until([&] { return host.runner.stats().queued == 1; });
    const auto later_readers = std::array{host.begin(reading("cat file")), host.begin(reading("cat file"))};
    host.until([&] { return host.runner.stats().queued == 3; });
    CHECK(host.get<file_report>(reader.async_read_file("file")).data == "1\n");
    host.get<sync_report>(reader.async_close());
    for (const auto& later : later_readers) {
        CHECK(stdout_of(host.finish(later)) == "2\n");
    }
    CHECK(writer->succeeded());
}
