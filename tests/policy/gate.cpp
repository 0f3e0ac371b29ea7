#include "testing/rig.hpp"

#include <boost/asio/steady_timer.hpp>

using namespace testing;

namespace {

/// Does what the request's tenant says.
class obedient_gate final : public policy::gate {
public:
    asio::awaitable<policy::decision> decide(const request& req) override {
        received.push_back(req.values());
        const auto& behaviour = req.values().tenant;
        asio::steady_timer timer{co_await asio::this_coro::executor, behaviour == "hang" ? 1h : 1ms};
        co_await timer.async_wait(asio::use_awaitable);
        if (behaviour == "throw") {
            throw std::runtime_error{"no rules"};
        }
        if (behaviour == "ask") {
            co_return policy::decision::require_approval("ask a person");
        }
        co_return behaviour == "block" ? policy::decision::block("not today") : policy::decision::allow();
    }

    std::vector<request::contents> received;
};

asio::awaitable<void> start_blocked(runner& test_runner) {
    auto command = co_await test_runner.async_start(fresh("true").tenant("block"));
    const auto reason = co_await command.async_read();
    CHECK(reason.data == "not today\n");
    const auto end = co_await command.async_wait();
    CHECK(end.status == status::blocked);
}

} // namespace

TEST_CASE("a refusal is a result, and starts nothing") {
    rig test_rig{test_options(), std::make_shared<obedient_gate>()};
    for (const auto& [behaviour, expected, reason] : {std::tuple{"block", status::blocked, "not today"},
                                                      std::tuple{"ask", status::approval_required, "ask a person"},
                                                      std::tuple{"throw", status::blocked, "no rules"}}) {
        const auto done = test_rig.run(fresh("true").tenant(behaviour));
        CHECK_FALSE(done->code);
        CHECK(done->status == expected);
        CHECK(done->exit_code == 126);
        CHECK_HAS(done->err.data, reason);
        CHECK_FALSE(done->sandboxed);
    }
    test_rig.await(start_blocked(test_rig.runner));
    CHECK(test_rig.runner.stats().containers.total() + test_rig.runner.stats().containers_started == 0);
}

TEST_CASE("the gate sees every run, with the workspace resolved") {
    const auto gate = std::make_shared<obedient_gate>();
    rig test_rig{test_options(), gate};
    const folder work;
    test_rig.run_stdout(reused("true").workspace(work / "."));
    test_rig.run_stdout(request::argv({"echo", "a b"}).workspace(work.path()).isolation(isolation::reuse));
    REQUIRE(gate->received.size() == 2);
    CHECK(gate->received[0].workspace.value().string() == work.path());
    CHECK(gate->received[1].argv.at(1) == "a b");
}

TEST_CASE("a run can be cancelled while the gate thinks, and holds nobody up") {
    rig test_rig{test_options(), std::make_shared<obedient_gate>()};
    const auto stuck = test_rig.begin(fresh("true").tenant("hang"));
    CHECK(test_rig.run_stdout(fresh("echo 1")) == "1\n");
    stuck->cancel(asio::cancellation_type::total);
    CHECK(test_rig.finish(stuck)->code == asio::error::operation_aborted);
}

TEST_CASE("there is no runner without a gate") {
    asio::io_context context;
    CHECK_THROWS_AS(runner(context.get_executor(), nullptr), std::invalid_argument);
}

TEST_CASE("a gate that takes too long blocks") {
    auto settings = test_options();
    settings.policy.gate_timeout = 50ms;
    rig test_rig{settings, std::make_shared<obedient_gate>()};
    const auto done = test_rig.run(fresh("true").tenant("hang"));
    CHECK(done->status == status::blocked);
    CHECK(done->err.data == "the policy gate did not answer within 50 ms\n");
}
