#include "testing/rig.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>

using namespace testing;

namespace {

options logging_to(const std::string& file) {
    auto settings = test_options();
    settings.policy.audit_log = file;
    return settings;
}

std::string query(const std::string& file, const std::string& filter) {
    return output_of("jq -c '" + filter + "' " + file);
}

} // namespace

TEST_CASE("each decision and outcome is on record, with no env value or token") {
    const folder log_folder;
    const auto log = log_folder / "audit";
    auto settings = logging_to(log);
    settings.policy.approvals = std::make_shared<policy::approvals>();
    rig test_rig{settings, policy::rules::load(SOURCE_FOLDER "/policies/sample.json")};
    const auto req =
        fresh("eval :; echo $KEY; exit 3").env("KEY", "hunter2").input("private").tenant("a\n\"\xff").intent("why");
    const auto token = settings.policy.approvals->issue(test_rig.run(req)->approval_id);
    CHECK(test_rig.run(request{req}.approval_token(token))->out.data == "hunter2\n");
    test_rig.run(request::argv({"sudo", "a b"}));
    test_rig.run(fresh("true").timeout(0s));

    CHECK(query(log, "[.version, .event, .verdict // .status, .by // .exit_code, .run[17:]]") ==
          R"([1,"decision","require_approval","gate","1"]
[1,"outcome","approval_required",126,"1"]
[1,"decision","require_approval","gate","2"]
[1,"decision","allow","token","2"]
[1,"outcome","exited",3,"2"]
[1,"decision","block","gate","3"]
[1,"outcome","blocked",126,"3"]
[1,"outcome","error",null,"4"]
)");
    CHECK(query(log, R"(select(.by == "token") | [.tenant, .intent, .env_names, .stdin, .script])") ==
          R"(["a\n\"�","why",["KEY"],true,"eval :; echo $KEY; exit 3"])"
          "\n");
    CHECK(query(log, ".argv // empty") == "[\"sudo\",\"a b\"]\n");
    for (const auto& secret : {std::string{"hunter2"}, std::string{"private"}, token.substr(20, 24)}) {
        CHECK_FALSE(contains(log_folder.read("audit"), secret));
    }
}

TEST_CASE("an unsandboxed run is on record, after half a line and after a rotation too") {
    const folder log_folder;
    auto settings = logging_to(log_folder.write("audit", "{\"cut"));
    settings.engine = engine_kind::host;
    settings.allow_unsandboxed = true;
    rig test_rig{settings};
    test_rig.run_stdout(fresh("mv " + log_folder / "audit" + ' ' + log_folder / "old"));
    CHECK(output_of("sed 1d " + log_folder / "old" + " | jq -r .event") == "decision\nunsandboxed\n");
    CHECK(query(log_folder / "audit", "[.event, .sandboxed]") == "[\"outcome\",false]\n");
}

TEST_CASE("nothing runs off the record") {
    const folder work;
    for (const char* file : {"/dev/full", "/no/such/folder/audit"}) {
        rig test_rig{logging_to(file)};
        const auto done = test_rig.run(fresh("true"));
        CHECK(done->code == errc::audit_failed);
        CHECK_HAS(done->error, file);
        CHECK(test_rig.runner.stats().containers_started == 0);
    }
    CHECK(rig{logging_to(work / "audit")}.run(fresh("true").workspace(work.path()))->code == errc::invalid_request);
}

TEST_CASE("the gate and the log see the user, the image and the writable root, in a sandbox too") {
    const folder log_folder;
    rig test_rig{logging_to(log_folder / "audit"), policy::rules::parse(R"({"default": "block", "rules": []})")};
    auto as_root = test_rig.runner.make_sandbox(fresh("").image("task:1").user("root").writable_root());
    test_rig.run(fresh("id"));
    test_rig.run(fresh("id").image("task:2").as_built());
    test_rig.finish(rig::begin_deferred(as_root.async_run(fresh("id"))));
    test_rig.finish(rig::begin_deferred(as_root.async_run(fresh("id").user("nobody"))));
    CHECK(query(log_folder / "audit", R"(select(.by == "gate") | [.user, .image, .writable_root, .as_built])") ==
          R"([null,"cofferdam-sandbox:latest",false,false]
[null,"task:2",true,true]
["root","task:1",true,false]
["nobody","task:1",true,false]
)");
}
