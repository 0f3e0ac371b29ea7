#include "testing/rig.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>

#include <boost/asio/steady_timer.hpp>

using namespace testing;

namespace {

std::shared_ptr<policy::gate> approval_gate() {
    return policy::rules::parse(R"({"default": "require_approval", "rules": [{"prefix": "no", "decision": "block"}]})");
}

options with(std::shared_ptr<policy::approvals> tokens) {
    auto settings = test_options();
    settings.policy.approvals = std::move(tokens);
    return settings;
}

request task() {
    return reused("echo ok").tenant("a");
}

std::string refusal(rig& test_rig, request req, const std::string& token) {
    const auto done = test_rig.run(std::move(req).approval_token(token));
    CHECK(done->status == status::approval_required);
    CHECK(done->exit_code == 126);
    return done->err.data;
}

/// Does what the intent says, once `open` is set.
asio::awaitable<policy::decision> approve(const bool& open, const request& req, std::string reason) {
    asio::steady_timer timer{co_await asio::this_coro::executor};
    while (!open) {
        timer.expires_after(1ms);
        co_await timer.async_wait(asio::use_awaitable);
    }
    if (req.values().intent == "throw") {
        throw std::runtime_error{"nobody home"};
    }
    co_return req.values().intent == "deny" ? policy::decision::block("denied: " + reason) : policy::decision::allow();
}

} // namespace

TEST_CASE("a token works once, for exactly its request and tenant") {
    const auto tokens = std::make_shared<policy::approvals>();
    rig test_rig{with(tokens), approval_gate()};
    const auto token = tokens->issue(test_rig.run(task())->approval_id);
    const folder work;
    for (auto other : {task().tenant("b"), reused("echo ok ").tenant("a"), task().env("A", ""), task().input("x"),
                       task().cwd("/tmp"), task().workspace(work.path()), task().image("other"), task().timeout(1h),
                       task().memory(std::nullopt), task().intent("x"), task().workflow_state("x"), task().tool("x"),
                       task().user("root"), task().writable_root(), task().as_built()}) {
        CHECK_HAS(refusal(test_rig, std::move(other), token), "not issued for this request");
    }
    CHECK(test_rig.runner.stats().containers_started == 0);

    const auto first = test_rig.begin(task().approval_token(token));
    const auto second = test_rig.begin(task().approval_token(token));
    CHECK(test_rig.finish(first)->succeeded() != test_rig.finish(second)->succeeded());
    CHECK_HAS(refusal(test_rig, task(), token), "has been used");
}

TEST_CASE("a request keeps its id from release to release, and so its tokens") {
    const folder token_folder;
    token_folder.write("key.v1", std::string(64, 'a') + '\n');
    rig test_rig{with(std::make_shared<policy::approvals>(token_folder.path())), approval_gate()};
    CHECK(test_rig.run(task())->approval_id == "9b47d8146b672868dc690b8d2786a4f5ad27d5284ad11d19");
}

TEST_CASE("the boundaries of an argv are part of its id") {
    rig test_rig{with(std::make_shared<policy::approvals>()), approval_gate()};
    CHECK(test_rig.run(request::argv({"a", "bc"}))->approval_id !=
          test_rig.run(request::argv({"ab", "c"}))->approval_id);
}

TEST_CASE("expired, altered and foreign tokens are refused, and none overrides a block") {
    const auto tokens = std::make_shared<policy::approvals>();
    rig test_rig{with(tokens), approval_gate()};
    const auto id = test_rig.run(task())->approval_id;
    const auto short_lived = tokens->issue(id, 1ms);
    test_rig.run_for(5ms);
    CHECK_HAS(refusal(test_rig, task(), short_lived), "expired");
    CHECK_HAS(refusal(test_rig, task(), policy::approvals{}.issue(id)), "not issued");
    const auto token = tokens->issue(id);
    for (std::size_t i = 0; i < token.size(); ++i) {
        auto altered = token;
        altered[i] = altered[i] == '9' ? '8' : '9';
        refusal(test_rig, task(), altered);
        refusal(test_rig, task(), token.substr(0, i));
    }
    const auto blocked = test_rig.run(fresh("no").approval_token(token));
    CHECK(blocked->status == status::blocked);
    CHECK(blocked->approval_id == "");
    CHECK_THROWS_AS(std::ignore = tokens->issue("x"), std::invalid_argument);
}

TEST_CASE("with a folder, a token outlives its issuer and still works once") {
    const folder state_folder;
    const auto reopen = [&] { return std::make_shared<policy::approvals>(state_folder / "tokens"); };
    const auto token = reopen()->issue(rig{with(reopen()), approval_gate()}.run(task())->approval_id);
    state_folder.write("tokens/used/1000.stale", "");
    CHECK(rig{with(reopen()), approval_gate()}.run_stdout(task().approval_token(token)) == "ok\n");
    CHECK_FALSE(std::filesystem::exists(state_folder / "tokens/used/1000.stale"));

    rig test_rig{with(reopen()), approval_gate()};
    CHECK_HAS(refusal(test_rig, task(), token), "has been used");
    CHECK_HAS(test_rig.run(task().workspace(state_folder.path()))->error, "where commands can reach it");
    CHECK(output_of("stat -c %a " + state_folder / "tokens/key.v1") == "600\n");
}

TEST_CASE("an approver is awaited with nothing held") {
    bool open = false;
    auto settings = test_options();
    settings.policy.gate_timeout = 200ms;
    int asked = 0;
    settings.policy.approver = [&](const request& req, const std::string& reason) {
        ++asked;
        return approve(open, req, reason);
    };
    rig test_rig{settings, approval_gate()};
    const auto waiting = test_rig.begin(task());
    const auto abandoned = test_rig.begin(task());
    test_rig.until([&] { return asked == 2; });
    test_rig.run_for(300ms); // The gate's timeout does not apply to the approver.
    const auto snapshot = test_rig.runner.stats();
    CHECK(snapshot.running + snapshot.queued + snapshot.containers.total() == 0);
    abandoned->cancel();
    CHECK(test_rig.finish(abandoned)->status == status::cancelled);
    open = true;
    CHECK(test_rig.finish(waiting)->out.data == "ok\n");
    CHECK_HAS(test_rig.run(task().intent("deny"))->err.data, "denied: approval required");
    CHECK_HAS(test_rig.run(task().intent("throw"))->err.data, "the approver failed: nobody home");
    CHECK(test_rig.run(fresh("no"))->status == status::blocked);
}

TEST_CASE("an approver that does not answer in time blocks the request") {
    const bool open = false;
    auto settings = test_options();
    settings.policy.approver_timeout = 200ms;
    settings.policy.approver = [&](const request& req, const std::string& reason) {
        return approve(open, req, reason);
    };
    const auto unanswered = rig{settings, approval_gate()}.run(task());
    CHECK(unanswered->status == status::blocked);
    CHECK_HAS(unanswered->err.data, "did not answer within 200 ms");
}
