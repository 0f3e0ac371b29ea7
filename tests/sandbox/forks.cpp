#include "testing/sandbox_rig.hpp"

using namespace testing;

namespace {

class fork_rig : public sandbox_rig {
public:
    using sandbox_rig::sandbox_rig;

    /// Forks `parent`, which must succeed.
    sandbox fork_of(sandbox& parent) {
        auto forked = get<sandbox>(parent.async_fork());
        REQUIRE(forked.error() == "");
        return std::move(forked).take_value();
    }

    std::string stdout_in(sandbox& box, std::string script) {
        return stdout_of(finish(begin_deferred(box.async_run(fresh(std::move(script))))));
    }
};

} // namespace

TEST_CASE("a fork has the files and settings of its parent, none of its processes, and none of its later changes") {
    fork_rig box{fresh("").user("root").writable_root().env("KEPT", "variable")};
    const auto write = [](const std::string& text) {
        return "for folder in / /tmp ~ .; do printf " + text + " >>$folder/file; done";
    };
    const std::string read =
        "cat /file /tmp/file ~/file file; echo ' '$KEPT; pgrep -x sleep >/dev/null && echo sleeps; :";
    box.sandbox_stdout(write("a") + "; sleep 600 >/dev/null 2>&1 &");
    box.until_true("pgrep -x sleep >/dev/null");
    auto branch = box.fork_of(box.test_sandbox);
    box.sandbox_stdout(write("b"));
    box.stdout_in(branch, write("c"));
    CHECK(box.sandbox_stdout(read) == "abababab variable\nsleeps\n");
    box.get<sync_report>(box.test_sandbox.async_close());
    CHECK(box.stdout_in(branch, read) == "acacacac variable\n");
    CHECK(box.get<sandbox>(box.test_sandbox.async_fork()).code == errc::sandbox_closed);
}

TEST_CASE("a fork has a copy of the workspace, and writes nothing to the host") {
    const folder work;
    auto settings = test_options();
    SUBCASE("that is mounted") {}
    SUBCASE("that is copied") {
        settings.copy_workspaces = true;
    }
    fork_rig box{fresh("").workspace(work.path()), {}, settings};
    box.sandbox_stdout("echo command >first");
    work.write("second", "host\n");
    auto branch = box.fork_of(box.test_sandbox);
    work.write("third", "later\n");
    CHECK(box.stdout_in(branch, "cat *; rm first; echo branch >new") == "command\nhost\n");
    auto twig = box.fork_of(branch);
    CHECK(box.stdout_in(twig, "cat *") == "branch\nhost\n");
    CHECK(box.get<sync_report>(branch.async_close()).error == "");
    CHECK(output_of("ls " + work.path()) == "first\nsecond\nthird\n");
}

TEST_CASE("a fork whose workspace does not fit its memory is refused, and its parent goes on") {
    const folder work;
    fork_rig box{fresh("").workspace(work.path()).memory(32UL << 20U)};
    work.write("big", std::string(40UL << 20U, 'x'));
    const auto refused = box.get<sandbox>(box.test_sandbox.async_fork());
    CHECK(refused.code == errc::fork_failed);
    CHECK_HAS(refused.error(), "memory limit");
    CHECK(box.sandbox_stdout("wc -c <big") == "41943040\n");
}

TEST_CASE_FIXTURE(fork_rig, "a fork waits for the commands in progress, and can be cancelled meanwhile") {
    auto command = get<running_command>(test_sandbox.async_start(fresh("cat; echo done >/tmp/done")));
    asio::cancellation_signal cancellation;
    std::vector<std::pair<error_code, sandbox>> forks;
    const auto record = [&](error_code error, sandbox made) { forks.emplace_back(error, std::move(made)); };
    test_sandbox.async_fork(asio::bind_cancellation_slot(cancellation.slot(), record));
    test_sandbox.async_fork(record);
    test_sandbox.async_fork(record);
    sandbox_stdout("true");
    cancellation.emit(asio::cancellation_type::total);
    until([&] { return !forks.empty(); });
    command.close_input();
    until([&] { return forks.size() == 3; });
    CHECK(forks[0].first == asio::error::operation_aborted);
    CHECK(stdout_in(forks[1].second, "cat /tmp/done") + stdout_in(forks[2].second, "cat /tmp/done") == "done\ndone\n");
}

TEST_CASE_FIXTURE(fork_rig, "commands that overlap without end do not keep a fork waiting") {
    std::optional<error_code> forked;
    int running = 0;
    const std::function<void(int)> keep_running = [&](int tenths) {
        ++running;
        test_sandbox.async_run(fresh("sleep 0." + std::to_string(tenths)),
                               [&, tenths](error_code error, const result&) {
                                   CHECK_FALSE(error);
                                   if (!forked) {
                                       keep_running(tenths);
                                   }
                                   --running;
                               });
    };
    for (const int tenths : {3, 5, 7, 8, 9}) {
        keep_running(tenths);
    }
    test_sandbox.async_fork([&](error_code error, const sandbox&) { forked = error; });
    until([&] { return running == 0; });
    CHECK(forked == error_code{});
}

TEST_CASE("a fork that waits for admission has the files of the moment that it was asked for") {
    auto settings = test_options();
    settings.admission.max_running = 1;
    fork_rig box{fresh(""), {}, settings};
    box.sandbox_stdout("echo first >file");
    std::optional<sandbox> branch;
    box.test_sandbox.async_fork([&](error_code, sandbox made) { branch = std::move(made); });
    box.until([&] { return box.runner.stats().queued == 1; });
    box.sandbox_stdout("echo second >file");
    box.get<sync_report>(box.test_sandbox.async_close());
    box.until([&] { return branch.has_value(); });
    CHECK(box.stdout_in(branch.value(), "cat file") == "first\n");
}

TEST_CASE("the audit log says which sandbox a fork has come from") {
    const folder logs;
    auto settings = test_options();
    settings.policy.audit_log = logs / "audit";
    fork_rig box{fresh(""), {}, settings};
    box.sandbox_stdout("true");
    auto branch = box.fork_of(box.test_sandbox);
    box.stdout_in(branch, "true");
    CHECK(output_of(R"(jq -cs 'map(select(.event == "sandbox_opened").sandbox) as $opened |
                               .[] | select(.event == "fork") | [.sandbox, .fork] == $opened' )" +
                    logs / "audit") == "true\n");
}
