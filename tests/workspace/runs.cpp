#include "testing/rig.hpp"
#include "testing/trees.hpp"

#include <cofferdam/rules.hpp>
#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <atomic>

using namespace testing;

namespace {

struct fixture {
    explicit fixture(options settings = test_options(), std::shared_ptr<policy::gate> gate = policy::allow_all())
        : box(std::move(settings), std::move(gate)) {}

    [[nodiscard]] request in(std::string tenant, std::string script) const {
        return reused(std::move(script)).tenant(std::move(tenant)).stored_workspace(files);
    }

    /// `start` begins an operation of `files` with the handler that it is given.
    template <class Start>
    workspace_report await(Start start) {
        std::optional<workspace_report> report;
        start([&](error_code error, workspace_report got) {
            CHECK(error.failed() == !got.error.empty());
            report = std::move(got);
        });
        box.until([&] { return report.has_value(); });
        return *report;
    }

    folder base;
    std::atomic<const char*> failing_step = "";
    rig box;
    std::shared_ptr<store> kept = observed(open_sqlite_store(base / "store"), [this](std::string_view step) {
        if (step == failing_step.load()) {
            throw std::runtime_error{"out of order"};
        }
    });
    std::shared_ptr<workspaces> files =
        std::make_shared<workspaces>(box.context.get_executor(), kept, base / "folders");
};

} // namespace

TEST_CASE_FIXTURE(fixture, "a run's changes are listed, and come back without the folder") {
    box.out(in("a", "echo 1 >old; echo 2 >changed"));
    const auto report =
        box.run(in("a", "rm old; echo 3 >changed; mkdir d; echo 'echo hi' >d/x; chmod +x d/x; mkfifo p; exit 1"))
            ->sync.value();
    CHECK(join(report.created) == "d, d/x");
    CHECK(join(report.modified) == "changed");
    CHECK(join(report.deleted) == "old");
    CHECK(join(report.skipped) == "p");
    std::filesystem::remove_all(base / "folders");
    CHECK(box.out(in("a", "d/x; ls; echo 4 >>changed; touch d/y")) == "hi\nchanged\nd\n");
}

TEST_CASE_FIXTURE(fixture, "a timeout and a cancellation sync too, once the command has stopped") {
    const auto writer = [](const std::string& name) {
        return "setsid sh -c 'while :; do echo x >>" + name + "; done' & wait";
    };
    CHECK(box.run(in("a", writer("one")).timeout(300ms))->status == status::timed_out);
    const auto cancelled = box.begin(in("a", writer("two")).isolation(isolation::fresh));
    box.until_exists(files->folder_of("a") / "two");
    cancelled->cancel();
    CHECK(box.finish(cancelled)->code == asio::error::operation_aborted);
    CHECK(join(cancelled->sync.value().created) == "two");
    CHECK(cancelled->sync->modified.empty());
    CHECK(box.run(in("a", "true"))->sync.value().modified.empty());
}

TEST_CASE_FIXTURE(fixture, "a failed sync is reported, and the next one stores the files") {
    box.out(in("a", "touch old"));
    failing_step = "commit";
    const auto done = box.run(in("a", "rm old; echo 1 | tee new"));
    CHECK(done->code == errc::sync_failed);
    CHECK(done->out.data == "1\n");
    CHECK(done->exit_code == 0);
    CHECK_HAS(done->sync.value().error, "out of order");
    CHECK(kept->list({"a", ""}).contains("old"));

    for (const char* step : {"lock_for", "revision"}) {
        failing_step = step;
        const auto unrun = box.run(in("a", "true"));
        CHECK(unrun->code == errc::store_failed);
        CHECK_FALSE(unrun->sandboxed);
    }
    failing_step = "";
    const auto next = box.run(in("a", "true"))->sync.value();
    CHECK(join(next.created) == "new");
    CHECK(join(next.deleted) == "old");
}

TEST_CASE("runs on one workspace take turns, in order, and keep no other tenant waiting") {
    auto settings = test_options();
    settings.admission.max_running = 2;
    settings.admission.max_queued = 10;
    fixture here{settings};
    auto& box = here.box;
    std::vector runs{box.begin(here.in("a", "touch held; until [ -e go ]; do sleep .01; done"))};
    box.until_exists(here.files->folder_of("a") / "held");
    CHECK(box.run(here.in("a", "true").queue_timeout(20ms))->code == errc::queue_timeout);
    for (int i = 0; i < 10; ++i) {
        runs.push_back(box.begin(here.in("a", "printf " + std::to_string(i) + " >>order")));
    }
    CHECK(box.run(here.in("a", "true"))->code == errc::queue_full);
    CHECK(box.out(here.in("b", "ls")) == "");
    runs[4]->cancel(asio::cancellation_type::total);
    CHECK(box.finish(runs[4])->status == status::cancelled);
    output_of("touch " + (here.files->folder_of("a") / "go").native());
    box.finish(runs.back());
    CHECK(box.out(here.in("a", "cat order")) == "012456789");
    CHECK(box.runner.stats().queued == 0);
}

TEST_CASE_FIXTURE(fixture, "a tenant is data") {
    using namespace std::string_literals;
    for (const auto& tenant :
         {"../../x"s, "/"s, "a\0b"s, "a\0c"s, "'; DROP TABLE trees; --"s, std::string(1024, '\xff')}) {
        CHECK(box.out(in(tenant, "ls; touch mine")) == "");
        CHECK(files->folder_of(tenant).parent_path().parent_path() == base / "folders");
    }
    CHECK(kept->catalogue().size() == 6);
    CHECK_HAS(box.run(in("", "true"))->error, "needs a tenant");
    CHECK_HAS(box.run(in("a", "true").workspace(base.path()))->error, "not both");
}

TEST_CASE("a refused run touches no workspace") {
    fixture here{test_options(), policy::rules::parse(R"({"default": "block"})")};
    here.failing_step = "lock_for";
    CHECK(here.box.run(here.in("a", "true"))->status == status::blocked);
    CHECK(std::filesystem::is_empty(here.base / "folders"));
}

TEST_CASE_FIXTURE(fixture, "read-only and prewarmed") {
    CHECK(box.prewarm(in("a", ""), 1).containers == 1);
    box.out(in("a", "echo 1 >f"));
    CHECK(box.runner.stats().containers_started == 1);
    const auto done = box.run(in("a", "cat f; rm f").stored_workspace(files, access::read_only));
    CHECK(done->out.data == "1\n");
    CHECK(done->exit_code == 1);
    CHECK_FALSE(done->sync.has_value());
}

TEST_CASE_FIXTURE(fixture, "snapshot, restore, fork, remove and collect") {
    box.out(in("a", "printf shared >s; printf first >f"));
    const auto snapshot = [&](auto done) { files->async_snapshot("a", "v1", done); };
    CHECK(await(snapshot).error == "");
    CHECK_HAS(await(snapshot).error, "exists already");
    box.out(in("a", "printf second >f"));
    CHECK(await([&](auto done) { files->async_fork("a", "", "b", done); }).error == "");
    CHECK_HAS(await([&](auto done) { files->async_fork("a", "v1", "b", done); }).error, "exists already");
    CHECK_HAS(await([&](auto done) { files->async_fork("a", "", "a", done); }).error, "exists already");
    CHECK_HAS(await([&](auto done) { files->async_restore("a", "v2", done); }).error, "no snapshot 'v2' of 'a'");

    failing_step = "begin";
    box.run(in("a", "touch unsynced"));
    failing_step = "";
    CHECK(await([&](auto done) { files->async_restore("a", "v1", done); }).error == "");
    CHECK(box.out(in("a", "ls; cat f")) == "f\ns\nfirst");
    CHECK(box.out(in("b", "cat f")) == "second");

    const auto collect = [&](auto done) { files->async_collect_garbage(done); };
    CHECK(await(collect).freed_bytes == 0);
    CHECK(await([&](auto done) { files->async_remove("b", "", done); }).error == "");
    CHECK_FALSE(std::filesystem::exists(files->folder_of("b")));
    CHECK(await(collect).freed_bytes == 6);
    CHECK(await([&](auto done) { files->async_catalogue(done); }).catalogue.size() == 2);
    CHECK(await([&](auto done) { files->async_list("a", "v1", done); }).files.at("s").size == 6);
}
