// What it takes to compile once and test many times, and to know afterwards what happened.

#include "testing/sandbox_rig.hpp"

#include <cofferdam/approvals.hpp>

#include <boost/asio/as_tuple.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>

using namespace testing;
using std::filesystem::perms;

namespace {

class approve_removals final : public policy::gate {
public:
    asio::awaitable<policy::decision> decide(const request& req) override {
        const auto& argv = req.values().argv;
        co_return !argv.empty() && argv.front() == "remove_file" ? policy::decision::require_approval("it removes")
                                                                 : policy::decision::allow();
    }
};

} // namespace

TEST_CASE("in a sandbox, a setting that is given its default value counts as given") {
    sandbox_rig host{fresh("").output_limit(4, overflow::stop).memory(64UL << 20U).cwd("/tmp").cpu_time(10s)};
    CHECK(host.run_in_sandbox(fresh("yes"))->limit_hit == limit_kind::output);
    CHECK(stdout_of(host.run_in_sandbox(fresh("pwd").output_limit(1UL << 20U).cwd(""))) == "/tmp\n");
    CHECK(host.run_in_sandbox(fresh("yes").output_limit(100))->limit_hit == limit_kind::output);
    CHECK(host.run_in_sandbox(fresh("seq 100").output_limit(100, overflow::keep_ends))->succeeded());
    CHECK_HAS(host.run_in_sandbox(fresh("true").memory(512UL << 20U))->error,
              "the sandbox was opened with another memory");
    CHECK(host.run_in_sandbox(fresh("true").memory(64UL << 20U))->succeeded());
}

TEST_CASE_FIXTURE(rig, "a file that cannot be written does not cost the container") {
    for (const auto& model : {reused("").file_size(4096), cleaned("").file_size(4096)}) {
        const auto name = run_stdout(model.with_script("hostname"));
        CHECK(run(model.with_script("true").file("first", "").file("/etc/f", ""))->code ==
              boost::system::errc::permission_denied);
        CHECK(run(model.with_script("true").file("big", std::string(1UL << 20U, 'x')))->code ==
              boost::system::errc::file_too_large);
        CHECK(run_stdout(model.with_script("ls; hostname")) == name);
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "a program keeps its mode on the way out and back in") {
    const auto built = run(cleaned("printf '#!/bin/sh\\necho built' >main; chmod 4750 main").collect("main"));
    const auto& program = built->files.at("main");
    CHECK(built->file_modes.at("main") == perms{0750});
    CHECK(run_stdout(cleaned("./main; stat -c %a main").file("main", program, built->file_modes.at("main"))) ==
          "built\n750\n");
    CHECK(run(cleaned("./main").file("main", program, perms{0755}).file("main", program))->exit_code == 126);
    CHECK(run(cleaned("true").file("main", program, perms{04755}))->code == errc::invalid_request);

    CHECK_FALSE(get<file_report>(test_sandbox.async_write_file("main", "")).code);
    CHECK_FALSE(get<file_report>(test_sandbox.async_write_file("main", program, perms{0700})).code);
    CHECK(sandbox_stdout("./main; stat -c %a main") == "built\n700\n");
    CHECK_HAS(get<file_report>(test_sandbox.async_write_file("main", "", perms{06755})).error, "0777");

    CHECK(shell("cofferdam batch | jq -c '[.stdout, .file_modes, .warnings[0].code, .warnings[0].errno]'",
                R"({"script": "./a", "files": {"a": "echo hi"}, "file_modes": {"a": "0710"}, "collect": ["a", "b"]})")
              .out == R"(["hi\n",{"a":"710"},"file_not_fetched",2])"
                      "\n");
}

TEST_CASE_FIXTURE(rig,
                  "under clean, a small file that goes with the command is like any other, and is gone afterwards") {
    const auto listing = cleaned("").file("plain", "text\n").file("-x", "", perms{0500});
    const std::string script = "stat -c '%n %u:%g %a %s' ./*; echo more >>plain; cat plain";
    const auto with_command = run_stdout(listing.with_script(script));
    CHECK(with_command == "./-x 1000:1000 500 0\n./plain 1000:1000 644 5\ntext\nmore\n");
    CHECK(run_stdout(listing.with_script(script).file("/tmp/elsewhere", "")) == with_command);
    CHECK(run_stdout(cleaned("ls -A")) == "");
    CHECK(run_stdout(for_new_tenant(request::python("import helper")).file("helper.py", "print(1)")) == "1\n");
    CHECK(run(cleaned("true").scratch_size(4096).file("a", "1").file("b", "2"))->code ==
          boost::system::errc::no_space_on_device);
}

TEST_CASE_FIXTURE(rig, "a failed collect gives its path and its error code") {
    const auto done = run(reused("mkdir folder").collect("missing").collect("folder"));
    REQUIRE(done->warnings.size() == 2);
    CHECK(done->warnings[0].code == warning_code::file_not_fetched);
    CHECK(done->warnings[0].path == "missing");
    CHECK(done->warnings[0].error == boost::system::errc::no_such_file_or_directory);
    CHECK(done->warnings[1].error == boost::system::errc::is_a_directory);
    CHECK(done->warning == done->warnings[0].text + '\n' + done->warnings[1].text);
}

TEST_CASE_FIXTURE(rig, "another memory limit is in force in the same container") {
    for (const auto& model : {reused(""), cleaned("")}) {
        const auto takes_100_mib = model.with_script("hostname; exec python3 -c 'b\"x\" * (100 << 20)'");
        const auto name = run_stdout(request{takes_100_mib}.memory(1UL << 30U));
        const auto small = run(request{takes_100_mib}.memory(64UL << 20U));
        CHECK(small->status == status::out_of_memory);
        CHECK(small->out.data == name);
        CHECK(run_stdout(request{takes_100_mib}.memory(256UL << 20U)) == name);
    }
    CHECK(runner.stats().containers_started == 2);
}

TEST_CASE_FIXTURE(rig, "output that nobody reads is named as the cause of a timeout, unless it is discarded") {
    auto stalled =
        get<running_command>(runner.async_start(reused("head -c 900000 /dev/zero").timeout(2s))).take_value();
    const auto timed_out = get<result>(stalled.async_wait());
    CHECK(timed_out.status == status::timed_out);
    CHECK(timed_out.warnings.at(0).code == warning_code::output_unread);

    auto drained =
        get<running_command>(runner.async_start(reused("head -c 900000 /dev/zero; cat").input(""))).take_value();
    run_for(100ms);
    drained.discard_output();
    const auto done = get<result>(drained.async_wait());
    CHECK(done.succeeded());
    CHECK(done.out.data.size() == 900'000);
    CHECK(done.warnings.empty());
}

TEST_CASE("a run has one id in its result, the observer, the logger and the audit log") {
    const folder log_folder;
    std::ostringstream logged;
    std::string observed;
    auto settings = test_options();
    settings.policy.audit_log = log_folder / "audit";
    settings.logger =
        std::make_shared<spdlog::logger>("test", std::make_shared<spdlog::sinks::ostream_sink_st>(logged));
    settings.logger->set_level(spdlog::level::debug);
    settings.observer = [&](const run_event& event) {
        observed.append(event.run_id).append(" ").append(event.label).append("\n");
    };

    const auto id = rig{settings}.run(fresh("true").label("submission 7"))->run_id;
    const auto line = id + " submission 7\n";
    CHECK(id.ends_with("-1"));
    CHECK(observed == line + line + line + line);
    CHECK(output_of(R"(jq -r '.run + " " + .label' )" + log_folder / "audit") == line + line);
    CHECK_HAS(logged.str(), "run " + id + ": exited");
}

TEST_CASE("a file operation carries an approval token") {
    auto settings = test_options();
    settings.policy.approvals = std::make_shared<policy::approvals>();
    sandbox_rig host{fresh(""), {}, settings, std::make_shared<approve_removals>()};
    host.sandbox_stdout("touch a b");
    const auto refused = host.get<file_report>(host.test_sandbox.async_remove("a", asio::deferred));
    CHECK(refused.code == errc::refused);
    const auto token = settings.policy.approvals->issue(refused.approval_id);
    CHECK(host.get<file_report>(host.test_sandbox.with_approval(token).async_remove("b")).code == errc::refused);
    CHECK_FALSE(host.get<file_report>(host.test_sandbox.with_approval(token).async_remove("a")).code);
    CHECK(host.sandbox_stdout("ls") == "b\n");
}

TEST_CASE("an approval does not carry over to more CPU time, another mode or a mount") {
    auto settings = test_options();
    settings.policy.approvals = std::make_shared<policy::approvals>();
    rig host{settings, std::make_shared<approve_removals>()};
    const auto req = request::argv({"remove_file"}).file("a", "").cpu_time(1s);
    const auto id = host.run(req)->approval_id;
    CHECK(host.run(request{req}.deadline(1min).label("again"))->approval_id == id);
    const folder data;
    for (const auto& wider :
         {request{req}.cpu_time(2s), request{req}.cpu_time(std::nullopt), request{req}.stack_size(1UL << 30U),
          request{req}.file("a", "", perms{0755}), request{req}.mount(data.path(), "/data")}) {
        const auto other = host.run(wider)->approval_id;
        CHECK((other.size() == id.size() && other != id));
    }
}
