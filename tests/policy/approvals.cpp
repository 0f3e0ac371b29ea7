#include "testing/rig.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>

#include <boost/asio/steady_timer.hpp>

using namespace testing;

namespace {

std::shared_ptr<policy::gate> cautious() {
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

std::string refusal(rig& box, request asked, const std::string& token) {
    const auto done = box.run(std::move(asked).approval_token(token));
    CHECK(done->status == status::approval_required);
    CHECK(done->exit_code == 126);
    return done->err.data;
}

/// Does what the intent says, once `open` is set.
asio::awaitable<policy::decision> approve(const bool& open, const request& asked, std::string reason) {
    asio::steady_timer timer{co_await asio::this_coro::executor};
    while (!open || asked.values().intent == "hang") {
        timer.expires_after(1ms);
        co_await timer.async_wait(asio::use_awaitable);
    }
    if (asked.values().intent == "throw") {
        throw std::runtime_error{"nobody home"};
    }
    co_return asked.values().intent == "deny" ? policy::decision::block("denied: " + reason)
                                              : policy::decision::allow();
}

} // namespace

TEST_CASE("a token works once, for exactly its request and tenant") {
    const auto tokens = std::make_shared<policy::approvals>();
    rig box{with(tokens), cautious()};
    const auto token = tokens->issue(box.run(task())->approval_id);
    const folder work;
    for (auto other : {task().tenant("b"), reused("echo ok ").tenant("a"), task().env("A", ""), task().input("x"),
                       task().cwd("/tmp"), task().workspace(work.path()), task().image("other"), task().timeout(1h),
                       task().memory(std::nullopt), task().intent("x"), task().workflow_state("x"), task().tool("x")}) {
        CHECK_HAS(refusal(box, std::move(other), token), "not issued for this request");
    }
    CHECK(box.runner.stats().containers_started == 0);

    const auto first = box.begin(task().approval_token(token));
    const auto second = box.begin(task().approval_token(token));
    CHECK(box.finish(first)->succeeded() != box.finish(second)->succeeded());
    CHECK_HAS(refusal(box, task(), token), "has been used");
}

TEST_CASE("a request keeps its id from release to release, and so its tokens") {
    const folder kept;
    kept.write("key.v1", std::string(64, 'a') + '\n');
    rig box{with(std::make_shared<policy::approvals>(kept.path())), cautious()};
    CHECK(box.run(task())->approval_id == "9b47d8146b672868dc690b8d2786a4f5ad27d5284ad11d19");
}

TEST_CASE("the boundaries of an argv are part of its id") {
    rig box{with(std::make_shared<policy::approvals>()), cautious()};
    CHECK(box.run(request::argv({"a", "bc"}))->approval_id != box.run(request::argv({"ab", "c"}))->approval_id);
}

TEST_CASE("expired, altered and foreign tokens are refused, and none overrides a block") {
    const auto tokens = std::make_shared<policy::approvals>();
    rig box{with(tokens), cautious()};
    const auto id = box.run(task())->approval_id;
    const auto brief = tokens->issue(id, 1ms);
    box.run_for(5ms);
    CHECK_HAS(refusal(box, task(), brief), "expired");
    CHECK_HAS(refusal(box, task(), policy::approvals{}.issue(id)), "not issued");
    const auto token = tokens->issue(id);
    for (std::size_t i = 0; i < token.size(); ++i) {
        auto altered = token;
        altered[i] = altered[i] == '9' ? '8' : '9';
        refusal(box, task(), altered);
        refusal(box, task(), token.substr(0, i));
    }
    const auto blocked = box.run(fresh("no").approval_token(token));
    CHECK(blocked->status == status::blocked);
    CHECK(blocked->approval_id == "");
    CHECK_THROWS_AS(std::ignore = tokens->issue("x"), std::invalid_argument);
}

TEST_CASE("with a folder, a token outlives its issuer and still works once") {
    const folder home;
    const auto reopen = [&] { return std::make_shared<policy::approvals>(home / "tokens"); };
    const auto token = reopen()->issue(rig{with(reopen()), cautious()}.run(task())->approval_id);
    home.write("tokens/used/1000.stale", "");
    CHECK(rig{with(reopen()), cautious()}.out(task().approval_token(token)) == "ok\n");
    CHECK_FALSE(std::filesystem::exists(home / "tokens/used/1000.stale"));

    rig box{with(reopen()), cautious()};
    CHECK_HAS(refusal(box, task(), token), "has been used");
    CHECK_HAS(box.run(task().workspace(home.path()))->error, "where commands can reach it");
    CHECK(output_of("stat -c %a " + home / "tokens/key.v1") == "600\n");
}

TEST_CASE("an approver is awaited with nothing held") {
    bool open = false;
    auto settings = test_options();
    settings.policy.gate_timeout = 200ms;
    settings.policy.approver_timeout = 2s;
    settings.policy.approver = [&](const request& asked, const std::string& reason) {
        return approve(open, asked, reason);
    };
    rig box{settings, cautious()};
    const auto waiting = box.begin(task());
    const auto abandoned = box.begin(task());
    const auto unanswered = box.begin(task().intent("hang"));
    box.run_for(300ms);
    const auto figures = box.runner.stats();
    CHECK(figures.running + figures.queued + figures.containers.total() == 0);
    abandoned->cancel();
    CHECK(box.finish(abandoned)->status == status::cancelled);
    open = true;
    CHECK(box.finish(waiting)->out.data == "ok\n");
    CHECK_HAS(box.run(task().intent("deny"))->err.data, "denied: approval required");
    CHECK_HAS(box.run(task().intent("throw"))->err.data, "the approver failed: nobody home");
    CHECK(box.run(fresh("no"))->status == status::blocked);
    CHECK(box.finish(unanswered)->status == status::blocked);
    CHECK_HAS(unanswered->err.data, "did not answer within 2 s");
}
