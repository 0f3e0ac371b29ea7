#include "testing/rig.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <ranges>

using namespace testing;

namespace {

struct fixture : rig {
    static workspace_options small_quota() {
        workspace_options limits;
        limits.bytes = 1000;
        return limits;
    }

    void run_in_sandbox(std::string script) {
        stdout_of(finish(begin_deferred(test_sandbox.async_run(fresh(std::move(script))))));
    }
    std::string stored() { return join(std::views::keys(get<workspace_report>(files->async_list("a", "")).files)); }

    folder base;
    std::shared_ptr<workspaces> files = std::make_shared<workspaces>(
        context.get_executor(), open_sqlite_store(base / "store"), base / "folders", small_quota());
    request template_request = fresh("cat *").tenant("a").stored_workspace(files);
    sandbox test_sandbox = get<sandbox>(runner.async_open(template_request)).take_value();
};

} // namespace

TEST_CASE_FIXTURE(fixture, "a sandbox syncs on request and on close, and holds the workspace lock meanwhile") {
    run_in_sandbox("echo 1 >one");
    CHECK(join(get<sync_report>(test_sandbox.async_sync()).created) == "one");
    run_in_sandbox("echo 2 >one; echo 3 >two");
    CHECK(stored() == "one");
    CHECK(get<workspace_report>(files->async_fork("a", "", "b")).warning == "");

    const auto waiting = begin(template_request);
    run_for(200ms);
    CHECK(waiting->completions == 0);
    const auto last = get<sync_report>(test_sandbox.async_close());
    CHECK(join(last.modified) + ' ' + join(last.created) == "one two");
    CHECK(stdout_of(finish(waiting)) == "2\n3\n");
    CHECK(run_stdout(request{template_request}.tenant("b")) == "2\n3\n");
}

TEST_CASE_FIXTURE(fixture, "a change through a mapping, which leaves no stamp, is stored at the close") {
    run_in_sandbox(R"(echo 1 >f; python3 -c '
import mmap, os, time
m = mmap.mmap(os.open("f", os.O_RDWR), 0)
m[0] = 50
open("/tmp/mapped", "w")
while not os.path.exists("/tmp/go"): time.sleep(.01)
m[0] = 51
open("/tmp/changed", "w")
time.sleep(600)' >/dev/null 2>&1 & until [ -e /tmp/mapped ]; do sleep .01; done; sleep .05)");
    get<sync_report>(test_sandbox.async_sync());
    run_in_sandbox("touch /tmp/go; until [ -e /tmp/changed ]; do sleep .01; done");
    CHECK(join(get<sync_report>(test_sandbox.async_close()).modified) == "f");
}

TEST_CASE_FIXTURE(fixture, "a sandbox that is lost, or shut down, still syncs") {
    run_in_sandbox("touch work");
    SUBCASE("lost") {
        output_of("end_container " + own_containers());
        CHECK(get<result>(test_sandbox.async_run(fresh("true"))).code == errc::sandbox_lost);
        CHECK(join(get<sync_report>(test_sandbox.async_close()).created) == "work");
    }
    SUBCASE("shut down") {
        runner.async_shutdown(shutdown_mode::cancel, [](error_code) {});
        context.restart();
        context.run();
    }
    CHECK(stored() == "work");
}

TEST_CASE_FIXTURE(fixture, "a failed sync is reported, and the sandbox can put it right") {
    run_in_sandbox("seq 999 >big; touch small");
    CHECK(get<sync_report>(test_sandbox.async_sync()).code == errc::sync_failed);
    run_in_sandbox("rm big");
    CHECK_FALSE(get<sync_report>(test_sandbox.async_sync()).code);
    CHECK(stored() == "small");
    run_in_sandbox("seq 999 >big");
    CHECK_HAS(get<sync_report>(test_sandbox.async_close()).error, "limit of 1000 bytes");
}
