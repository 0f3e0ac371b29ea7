#include "testing/rig.hpp"

#include <boost/asio/steady_timer.hpp>

using namespace testing;

namespace {

/// Does what the request's tenant says.
class obedient_gate final : public policy::gate {
public:
    asio::awaitable<policy::decision> decide(const request& asked) override {
        seen.push_back(asked.values());
        const auto& order = asked.values().tenant;
        asio::steady_timer timer{co_await asio::this_coro::executor, order == "hang" ? 1h : 1ms};
        co_await timer.async_wait(asio::use_awaitable);
        if (order == "throw") {
            throw std::runtime_error{"no rules"};
        }
        if (order == "ask") {
            co_return policy::decision::require_approval("ask a person");
        }
        co_return order == "block" ? policy::decision::block("not today") : policy::decision::allow();
    }

    std::vector<request::settings> seen;
};

asio::awaitable<void> start_blocked(runner& through) {
    auto command = co_await through.async_start(fresh("true").tenant("block"));
    const auto reason = co_await command.async_read();
    CHECK(reason.data == "not today\n");
    const auto end = co_await command.async_wait();
    CHECK(end.status == status::blocked);
}

} // namespace

TEST_CASE("a refusal is a result, and starts nothing") {
    rig box{test_options(), std::make_shared<obedient_gate>()};
    for (const auto& [order, expected, reason] : {std::tuple{"block", status::blocked, "not today"},
                                                  std::tuple{"ask", status::approval_required, "ask a person"},
                                                  std::tuple{"throw", status::blocked, "no rules"}}) {
        const auto done = box.run(fresh("true").tenant(order));
        CHECK_FALSE(done->code);
        CHECK(done->status == expected);
        CHECK(done->exit_code == 126);
        CHECK_HAS(done->err.data, reason);
        CHECK_FALSE(done->sandboxed);
    }
    box.await(start_blocked(box.runner));
    CHECK(box.runner.stats().containers.total() + box.runner.stats().containers_started == 0);
}

TEST_CASE("the gate sees every run, with the workspace resolved") {
    const auto gate = std::make_shared<obedient_gate>();
    rig box{test_options(), gate};
    const folder work;
    box.out(reused("true").workspace(work / "."));
    box.out(request::argv({"echo", "a b"}).workspace(work.path()).isolation(isolation::reuse));
    REQUIRE(gate->seen.size() == 2);
    CHECK(gate->seen[0].workspace.value().string() == work.path());
    CHECK(gate->seen[1].argv.at(1) == "a b");
}

TEST_CASE("a run can be cancelled while the gate thinks, and holds nobody up") {
    rig box{test_options(), std::make_shared<obedient_gate>()};
    const auto stuck = box.begin(fresh("true").tenant("hang"));
    CHECK(box.out(fresh("echo 1")) == "1\n");
    stuck->cancel(asio::cancellation_type::total);
    CHECK(box.finish(stuck)->code == asio::error::operation_aborted);
}

TEST_CASE("there is no runner without a gate") {
    asio::io_context context;
    CHECK_THROWS_AS(runner(context.get_executor(), nullptr), std::invalid_argument);
}

TEST_CASE("a gate that takes too long blocks") {
    auto settings = test_options();
    settings.policy.gate_timeout = 50ms;
    rig box{settings, std::make_shared<obedient_gate>()};
    const auto done = box.run(fresh("true").tenant("hang"));
    CHECK(done->status == status::blocked);
    CHECK(done->err.data == "the policy gate did not answer within 50 ms\n");
}
