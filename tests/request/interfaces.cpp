// Each setting means the same in C++, as an option, in `batch`, in `serve` and in Python.
//
// The policy requires approval for each sample, so none of them runs. The approval id and the audit log then show the
// request as the runner saw it.

#include "base/json.hpp"
#include "request/samples.hpp"
#include "request/setting.hpp"
#include "rpc/result_json.hpp"
#include "testing/rig.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>

#include <boost/json/serialize.hpp>

#include <sstream>

using namespace testing;
using samples::sample;

namespace {

using sample_list = std::vector<sample>;
/// What the runner has made of each sample, by its name.
using outcomes = std::map<std::string_view, std::string>;

sample_list all_samples() {
    sample_list all{{"nothing", [](request&) {}, "", "", ""}};
    all.insert(all.end(), samples::of_templates.begin(), samples::of_templates.end());
    all.insert(all.end(), samples::others.begin(), samples::others.end());
    return all;
}

std::string joined(const sample_list& list, const char* sample::* form, const std::string& separator) {
    std::string text;
    for (const auto& item : list) {
        text += (&item == list.data() ? "" : separator) + item.*form;
    }
    return text;
}

class interfaces {
public:
    interfaces() {
        state_.write("policy", R"({"default": "require_approval", "rules": [{"prefix": ":", "decision": "allow"}]})");
        state_.write("headers", "Key: k\n");
    }

    outcomes from_cpp(const sample_list& base, bool in_sandbox) {
        auto config = test_options();
        config.policy.approvals = std::make_shared<policy::approvals>(state_ / "keys");
        config.policy.audit_log = state_ / "log";
        rig host{config, policy::rules::load(state_ / "policy")};
        request template_request;
        for (const auto& item : base) {
            item.cpp(template_request);
        }
        auto box = host.runner.make_sandbox(template_request);
        const auto sent = having(&sample::cpp);
        std::string results;
        for (const auto& item : sent) {
            auto req = request::script("true").input("");
            item.cpp(req);
            const auto done = in_sandbox ? host.finish(rig::begin_deferred(box.async_run(req))) : host.run(req);
            results += rpc::to_json(rpc::result_message(*done, {}, done->code)) + '\n';
        }
        return read(sent, results);
    }

    outcomes from_options() {
        const auto sent = having(&sample::options);
        std::string script;
        for (const auto& item : sent) {
            script += "cofferdam run --json -c true </dev/null" + options_ + ' ' + item.options + '\n';
        }
        return read(sent, run(script + "true", ""));
    }

    /// The options are the template.
    outcomes from_batch(const sample_list& base, bool in_sandbox) {
        // The first line opens the sandbox, and its result is dropped.
        std::string lines = R"({"script": ":", "sandbox": "a"})"
                            "\n";
        for (const auto& item : samples_) {
            lines += std::string{R"({"script": "true")"} + (in_sandbox ? R"(, "sandbox": "a")" : "") +
                     (item.name == "stdin" ? "" : R"(, "stdin": "")") + (*item.json != 0 ? ", " : "") + item.json +
                     "}\n";
        }
        return read(samples_, run("cofferdam batch --jobs 1 --trust-requests" + options_ + ' ' +
                                      joined(base, &sample::options, " ") +
                                      R"sh( | tail -n +2 | jq -c '.error |= (values | sub("^line \\d+: "; ""))')sh",
                                  lines));
    }

    outcomes from_serve(const sample_list& base, bool in_sandbox) {
        return send("serve", in_sandbox, joined(base, &sample::json, ", "), &sample::json);
    }

    outcomes from_python(const sample_list& base, bool in_sandbox) {
        return send("python", in_sandbox, joined(base, &sample::python, ";"), &sample::python);
    }

private:
    template <class Form>
    [[nodiscard]] sample_list having(Form sample::* form) const {
        auto list = samples_;
        std::erase_if(list, [&](const sample& item) { return item.*form == nullptr; });
        return list;
    }

    [[nodiscard]] std::string run(const std::string& script, const std::string& input) const {
        const auto done = shell("set -o pipefail; cd " + state_.path() + '\n' + script, input);
        REQUIRE_MESSAGE(done.code == 0, done.err);
        return done.out;
    }

    outcomes send(const std::string& interface, bool in_sandbox, const std::string& base, const char* sample::* form) {
        return read(samples_, run("COFFERDAM_PROGRAM=$(command -v cofferdam) '" SOURCE_FOLDER
                                  "/build/python/bin/python' '" SOURCE_FOLDER "/tests/request/send.py' " +
                                      interface + (in_sandbox ? " sandbox" : " runner") + options_,
                                  base + '\n' + joined(samples_, form, "\n") + '\n'));
    }

    /// Reads one result for each sample.
    [[nodiscard]] outcomes read(const sample_list& sent, const std::string& results) const {
        std::map<std::string, std::string> decisions;
        std::istringstream log{state_.read("log")};
        for (std::string line; std::getline(log, line);) {
            auto record = parse_json(line).as_object();
            const auto run_id = text_of(record["run"]);
            record["run"] = record["time"] = nullptr;
            decisions.emplace(run_id, boost::json::serialize(record));
        }
        outcomes found;
        std::istringstream lines{results};
        for (const auto& item : sent) {
            std::string line;
            REQUIRE(static_cast<bool>(std::getline(lines, line)));
            const auto done = parse_json(line);
            const auto text = [&](const char* name) { return text_of(member(done, name)); };
            found[item.name] = text("approval_id").empty()
                                   ? "refused: " + text("error")
                                   : text("approval_id") + ' ' + text("stderr") + decisions.at(text("run_id"));
            CHECK_MESSAGE(found[item.name] != "refused: ", line);
        }
        return found;
    }

    folder state_;
    sample_list samples_ = all_samples();
    std::string options_ = " --engine $ENGINE --policy policy --approvals keys --audit-log log";
};

void check_same(const outcomes& expected, const std::string& interface, const outcomes& found) {
    for (const auto& [name, outcome] : found) {
        INFO(interface, ": ", name);
        CHECK(outcome == expected.at(name));
    }
}

/// Checks that all interfaces agree, and returns what they agree on.
outcomes check_all(const sample_list& base, bool in_sandbox) {
    interfaces all;
    auto expected = all.from_batch(base, in_sandbox);
    check_same(expected, "serve", all.from_serve(base, in_sandbox));
    check_same(expected, "Python", all.from_python(base, in_sandbox));
    // C++ has no defaults for single runs, and `run` has no template.
    if (in_sandbox || base.empty()) {
        check_same(expected, "C++", all.from_cpp(base, in_sandbox));
    }
    if (!in_sandbox && base.empty()) {
        check_same(expected, "options", all.from_options());
    }
    return expected;
}

} // namespace

TEST_CASE("each setting alone gives the same request in every interface, and another one than without it") {
    const auto found = check_all({}, false);
    for (const auto& row : all_settings()) {
        if (row.member->type != value_type::none) {
            REQUIRE_MESSAGE(found.contains(row.name), "samples.hpp lacks ", row.name);
            CHECK_MESSAGE(found.at(row.name) != found.at("nothing"), row.name);
            CHECK_MESSAGE((!row.hashed || !found.at(row.name).starts_with(found.at("nothing").substr(0, 48))),
                          row.name);
        }
    }
    CHECK_HAS(found.at("read-only as built"), "refused: writable_root cannot be false");
}

TEST_CASE("in a default sandbox, only the settings of the container are refused") {
    const auto found = check_all({}, true);
    for (const auto& row : all_settings()) {
        if (row.member->type != value_type::none && row.name != "user") {
            const bool refused = found.at(row.name).starts_with("refused: the sandbox was opened with another ");
            CHECK_MESSAGE(refused == (row.scope == setting_scope::container), row.name, ": ", found.at(row.name));
        }
    }
}

TEST_CASE("a command may repeat its sandbox's template, inherits what it leaves out, and cannot take back the "
          "container's settings") {
    const auto found = check_all(samples::of_templates, true);
    for (const auto& item : samples::of_templates) {
        const bool inherited = setting_named(item.name).scope != setting_scope::admission;
        CHECK_MESSAGE((found.at(item.name) == found.at("nothing")) == inherited, item.name);
    }
    CHECK_HAS(found.at("nothing"), R"("label":"chat-17")");
    CHECK(found.at("empty label") == found.at("nothing"));
    for (const auto& [name, field] : {std::pair{"no bridge", "api_bridge"},
                                      {"no hosts", "allow_host"},
                                      {"default memory", "memory"},
                                      {"default user", "user"},
                                      {"no file_size", "file_size"}}) {
        CHECK(found.at(name) == std::string{"refused: the sandbox was opened with another "} + field);
    }
    for (const char* name : {"default timeout", "no cpu_time", "no stack_size", "other variable"}) {
        CHECK_MESSAGE((found.at(name) != found.at("nothing") && !found.at(name).starts_with("refused")),
                      std::string{name});
    }
}

TEST_CASE("options, a client's defaults and a Python runner's settings are the same template for single runs") {
    const auto found = check_all(samples::of_templates, false);
    for (const auto& item : samples::of_templates) {
        CHECK_MESSAGE(found.at(item.name) == found.at("nothing"), item.name);
    }
    CHECK_HAS(found.at("nothing"), R"("api_bridge":"http://127.0.0.1:9")");
    CHECK_HAS(found.at("no bridge"), R"("allowed_hosts":["a.test"])");
    CHECK_FALSE(contains(found.at("no bridge"), "api_bridge"));
}
