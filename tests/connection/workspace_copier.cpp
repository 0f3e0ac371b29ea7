// Workspaces that are copied through the guest, and not mounted.

#include "testing/sandbox_rig.hpp"
#include "testing/trees.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <unistd.h>

using namespace testing;

namespace {

options copying() {
    auto settings = test_options();
    settings.copy_workspaces = true;
    return settings;
}

struct fixture : rig {
    fixture() : rig(copying()) {}
    [[nodiscard]] request in_workspace(std::string script) const {
        return reused(std::move(script)).workspace(work.path());
    }
    std::string on_host(const std::string& script) const { // NOLINT(modernize-use-nodiscard)
        return output_of("cd " + work.path() + " && " + script);
    }
    void give_to_owner() const { on_host("chown -hR --from=0 --reference=. ."); }

    folder work;
};

const std::string describe =
    R"(find . -mindepth 1 ! -type p -printf '%p %y %m %l\n' -type f -printf '%p %Ts\n' -exec md5sum {} + | LC_ALL=C sort | md5sum)";

} // namespace

TEST_CASE_FIXTURE(fixture, "random edits on either side give the same tree on both, and nothing outside is touched") {
    const folder outside;
    outside.write("canary", "secret");
    access_watcher wire{outside.path()};
    std::mt19937 random{11};
    const std::array edits{"echo $RANDOM >$p",
                           "mkdir -p $p/x",
                           "rm -rf $p",
                           "rm -rf $p; ln -s $OUT $p",
                           "mv $p $q",
                           "chmod 750 $p",
                           "rm -rf $p; echo 1 >$p; touch -d 2001-01-01 $p",
                           "cp -a $p $q"};
    const std::array names{"a", "a.b", "a/a", "a/a.b", "canary", "a/canary"};
    for (int round = 0; round < 60; ++round) {
        CAPTURE(round);
        edit_at_random(work.path(), random, outside.path());
        on_host("find . -type p -delete; find . -type l -lname '..' -delete");
        give_to_owner();
        const auto before = on_host(describe);
        const auto both = run_stdout(
            in_workspace(describe + "; { " + edits.at(random() % edits.size()) + "; } 2>/dev/null; " + describe)
                .env("p", names.at(random() % names.size()))
                .env("q", names.at(random() % names.size()))
                .env("OUT", outside.path()));
        REQUIRE(both == before + on_host(describe));
    }
    CHECK(runner.stats().containers_started == 1);
    CHECK(wire.touched() == "");
}

TEST_CASE_FIXTURE(fixture, "only changes are copied, and they are the owner's") {
    work.write("same", "1");
    work.write("changed", "1");
    const auto stamp = run_stdout(in_workspace("stat -c %z same"));
    access_watcher wire{work.path()};
    work.write("changed", "2");
    CHECK(run_stdout(in_workspace(
              "stat -c %z same; cat changed; printf 3 >new; mkdir -p d/e; chmod 0 d/e new; chmod 500 d")) ==
          stamp + "2");
    CHECK_FALSE(contains(wire.touched(), "same"));
    CHECK(on_host("cat new; stat -c %u . new d/e | uniq | wc -l") == "31\n");
    for (const char* digit : {"4", "5", "6", "7"}) {
        run_stdout(in_workspace(std::string{"chmod 600 new; printf "} + digit + " 1<>new"));
        CHECK(work.read("new") == digit);
    }
}

TEST_CASE_FIXTURE(fixture, "changes come back after a timeout and after a cancellation") {
    const auto late = run(fresh("touch late; mkfifo pipe; sleep 60").workspace(work.path()).timeout(1s));
    CHECK(late->status == status::timed_out);
    CHECK_HAS(late->warning, "not copied: pipe");
    auto command = get<running_command>(runner.async_start(in_workspace("touch unwanted; echo; sleep 60")));
    get<chunk>(command.async_read());
    command.cancel();
    CHECK(get<result>(command.async_wait()).status == status::cancelled);
    CHECK(on_host("ls") == "late\nunwanted\n");
}

TEST_CASE_FIXTURE(fixture, "a read-only workspace's copy cannot be changed") {
    work.write("kept", "1");
    const auto look = [&](std::string script) {
        return run_stdout(reused(std::move(script)).workspace(work.path(), access::read_only));
    };
    CHECK(look("rm kept || mkdir new || echo refused") == "refused\n");
    CHECK(look("ls; cat kept") == "kept\n1");
    CHECK(on_host("ls") == "kept\n");
}

TEST_CASE_FIXTURE(fixture, "a command gets no more rights than a mount would give it") {
    on_host("echo secret >closed; chmod 0 closed; mkdir fixed; chmod 555 fixed");
    CHECK_HAS(run(in_workspace("cat closed"))->error, "closed': Permission denied");
    CHECK(on_host("chmod 444 closed; cat closed") == "secret\n");
    const auto done = run(in_workspace("chmod 755 fixed; touch fixed/new a z"));
    CHECK(on_host("ls a z") == "a\nz\n");
    if (::geteuid() == 0) {
        CHECK(done->code == errc::sync_failed);
        CHECK_HAS(done->error, "Permission denied");
    }
}

TEST_CASE_FIXTURE(fixture, "what the host has changed meanwhile is not lost") {
    on_host("mkdir d; echo 1 | tee f d/old; touch -d 2001-01-01 f");
    give_to_owner();
    auto command = get<running_command>(
        runner.async_start(in_workspace("echo; read; chmod +x f; mv d e; echo 3 >new; chmod 644 .")));
    get<chunk>(command.async_read());
    on_host("echo 2 | tee f d/fresh");
    command.close_input();
    CHECK_HAS(get<result>(command.async_wait()).warning, "never saw: d\n");
    CHECK(on_host("cat f.conflict-*; rm f.conflict-*; find . -type f | sort | xargs") ==
          "1\n./d/fresh ./e/old ./f ./new\n");
    CHECK(run_stdout(in_workspace("cat f d/fresh")) == "2\n2\n");
}

// A pod's workspace is on a disk, which cannot be filled so.
TEST_CASE_FIXTURE(fixture, "what a failed copy has brought in is not taken for a command's change" *
                               doctest::skip(engine_name() == "kubernetes")) {
    auto test_sandbox = runner.make_sandbox(fresh("").workspace(work.path()).memory(64UL << 20U));
    const auto try_it = [&] { return get<result>(test_sandbox.async_run(fresh("true"))); };
    CHECK(try_it().succeeded());
    on_host("touch z; truncate -s 99M a");
    CHECK_HAS(try_it().error, "was not copied");
    on_host("rm a z");
    CHECK(get<sync_report>(test_sandbox.async_close()).error == "");
    CHECK(on_host("ls") == "");
}

TEST_CASE_FIXTURE(fixture, "a sandbox's workspace is copied around each command, and a stored one is synced") {
    const auto files =
        std::make_shared<workspaces>(context.get_executor(), open_sqlite_store(work / "db"), work / "folders");
    const auto template_request = fresh("echo 1 >first").tenant("a").stored_workspace(files);
    CHECK(join(run(template_request)->sync.value().created) == "first");
    auto test_sandbox = runner.make_sandbox(template_request);
    CHECK(get<result>(test_sandbox.async_run(
                          fresh("cp first second; (sleep .5; touch third /tmp/done) >/dev/null 2>&1 &").shell("main")))
              .succeeded());
    CHECK(std::filesystem::exists(files->folder_of("a") / "second"));
    run_for(1500ms);
    CHECK(join(get<sync_report>(test_sandbox.async_close()).created) == "second, third");
}

TEST_CASE_FIXTURE(fixture, "closing a sandbox that has used up its pids brings its changes back") {
    auto test_sandbox = runner.make_sandbox(fresh("").workspace(work.path()).pids(20));
    const auto filled = get<result>(
        test_sandbox.async_run(fresh("echo work >made; for i in {1..18}; do sleep 60 & done").shell("main")));
    REQUIRE_MESSAGE(filled.code == errc::sync_failed, filled.error);
    CHECK(get<sync_report>(test_sandbox.async_close()).error == "");
    CHECK(work.read("made") == "work\n");
}

TEST_CASE_FIXTURE(fixture, "closing a sandbox brings back the changes of a command that still runs") {
    auto test_sandbox = runner.make_sandbox(fresh("").workspace(work.path()));
    auto command = get<running_command>(
        test_sandbox.async_start(fresh("echo work >made; echo; while :; do echo >>growing; done")));
    get<chunk>(command.async_read());
    CHECK(get<sync_report>(test_sandbox.async_close()).error == "");
    CHECK(work.read("made") == "work\n");
    CHECK(get<result>(command.async_wait()).code == errc::sandbox_closed);
}

TEST_CASE_FIXTURE(fixture, "a command that fills the copy gets ENOSPC, and its other changes come back" *
                               doctest::skip(engine_name() == "kubernetes")) {
    const auto filling = [&](const std::string& script) {
        return run(fresh(script).workspace(work.path()).memory(32UL << 20U));
    };
    CHECK_HAS(filling("echo work >first; head -c 99M /dev/zero >huge")->err.data, "No space left");
    CHECK(work.read("first") == "work\n");
    on_host("truncate -s 99M huge");
    CHECK_HAS(filling("true")->error, "raise the memory limit");
    on_host("rm huge");
    CHECK(filling("echo work >second; exec head -c 99M /dev/zero >/tmp/huge")->status == status::out_of_memory);
    CHECK(work.read("second") == "work\n");
}

TEST_CASE("a change beyond a limit is named, and the other changes come back") {
    auto settings = copying();
    settings.max_copy_entries = 3000;
    settings.max_copy_bytes = 1000;
    rig test{settings};
    for (const auto& [script, complaint] : {std::pair{"mkdir -p $(printf 'a/%.0s' {1..140})", "over 128 folders deep"},
                                            {"mkdir a; cd a; seq 3100 | xargs touch", "over the limit of 3000 entries"},
                                            {"sleep .02; seq 3100 | xargs touch", "over the limit of 3000 entries"},
                                            {"head -c 2000 /dev/zero >a", "a (over the limit of 1000 bytes"}}) {
        INFO(std::string{script});
        const folder work;
        work.write("moved", "only copy");
        const auto done = test.run(
            fresh(std::string{"rm moved; mkdir z; echo work | tee made >z/made; "} + script).workspace(work.path()));
        CHECK(done->code == errc::sync_failed);
        CHECK_HAS(done->error, complaint);
        CHECK(work.read("made") + work.read("z/made") == "work\nwork\n");
        CHECK_HAS(done->error, "no deletion was applied");
        CHECK(work.read("moved") == "only copy");
        CHECK(test.run_stdout(fresh("cat made").workspace(work.path())) == "work\n");
    }
}

TEST_CASE_FIXTURE(fixture, "a file that is moved beyond a limit stays on the host until its new place has come back") {
    work.write("data", "only copy");
    give_to_owner();
    auto test_sandbox = runner.make_sandbox(fresh("").workspace(work.path()));
    const auto run_in_sandbox = [&](std::string script) {
        return get<result>(test_sandbox.async_run(fresh(std::move(script))));
    };
    CHECK(run_in_sandbox("deep=$(printf 'a/%.0s' {1..140}); mkdir -p $deep; mv data $deep").code == errc::sync_failed);
    CHECK(work.read("data") == "only copy");
    CHECK(run_in_sandbox("find a -name data -exec mv {} renamed ';'; rm -r a").error == "");
    CHECK(on_host("ls; cat renamed") == "renamed\nonly copy");
}
