// The waits, the mutex and the background tasks of base/, and a tree transfer that is built on them.

#include "base/async_mutex.hpp"
#include "connection/file_protocol.hpp"
#include "connection/guest_connection.hpp"
#include "memory/simulation.hpp"

using namespace testing;

namespace {

awaitable<void> hold_lock(async_mutex& mutex, std::string key, char name, std::string& order) {
    const auto strand = co_await asio::this_coro::executor;
    async_lock lock{mutex, strand, key};
    co_await lock.acquire();
    order += name;
    co_await sleep_for(1s);
}

awaitable<void> wait_for_flag(notifier& changes, const bool& flag, std::vector<bool>& answers) {
    const bool answer = co_await wait_until(changes, [&] { return flag; }, after(10s));
    answers.push_back(answer);
}

awaitable<error_code> throw_a_number(operation& /*op*/, container_report& /*report*/) {
    co_await sleep_for(1s);
    throw 42; // NOLINT(bugprone-std-exception-baseclass): a user's code may throw anything.
}

awaitable<void> send_tree_with_failing_step(std::shared_ptr<memory_engine> engine, std::string folder_path) {
    const container_spec spec;
    auto stream = co_await engine->start(spec, never);
    const auto connection = std::make_shared<guest_connection>(engine->strand, std::move(stream), 1s);
    filetree::tree_packer packer{folder_path};
    tree_sender sender{packer, [](const auto&) { throw std::runtime_error{"the step has failed"}; }};
    job_spec job;
    job.command.file.verb = protocol::file_verb::copy_in;
    job.timeout = 1min;
    operation op{engine->strand};
    const job_context context{op, {1s, 1s}};
    result outcome;
    co_await run_tree_job(*connection, job, sender, context, outcome);
}

void fail_test(const failure& cause) {
    FAIL_CHECK(cause.what());
}

} // namespace

TEST_CASE_FIXTURE(simulation,
                  "a wait ends when its condition holds or at its deadline, and not at a mere notification") {
    notifier changes;
    bool flag = false;
    const bool never_set = false;
    std::vector<bool> answers;
    spawn(context.get_executor(), wait_for_flag(changes, never_set, answers), fail_test);
    spawn(context.get_executor(), wait_for_flag(changes, flag, answers), fail_test);
    run_for(1s);
    changes.notify();
    run_for(1s);
    CHECK(answers.empty());
    flag = true;
    changes.notify();
    run_for(7999ms);
    CHECK(answers == std::vector{true});
    run_for(1ms);
    CHECK(answers == std::vector{true, false});
}

TEST_CASE_FIXTURE(simulation, "a mutex grants each key in the order of the requests") {
    async_mutex mutex;
    std::string order;
    for (const auto& [key, name] : {std::pair{"x", 'a'}, {"x", 'b'}, {"y", 'C'}, {"x", 'd'}}) {
        spawn(context.get_executor(), hold_lock(mutex, key, name, order), fail_test);
    }
    run_for(500ms);
    CHECK(order == "aC");
    run_for(3s);
    CHECK(order == "aCbd");
}

TEST_CASE_FIXTURE(simulation, "an operation completes with an error whatever its body throws") {
    error_code code;
    std::string cause;
    detail::handler<container_report> done = [&](error_code error, const container_report& report) {
        code = error;
        cause = report.error;
    };
    start_operation({context.get_executor(), context.get_executor(), errc::store_failed}, std::move(done),
                    throw_a_number);
    run_for(2s);
    CHECK(code == errc::store_failed);
    CHECK_HAS(cause, "no std::exception");
}

TEST_CASE_FIXTURE(memory_rig, "an exception in a tree transfer stops its job and reaches the caller, not the context") {
    const folder source;
    std::string cause;
    spawn(engine->strand, send_tree_with_failing_step(engine, source.path()),
          [&](const failure& thrown) { cause = thrown.what(); });
    run_for(1s);
    CHECK(cause == "the step has failed");
    CHECK_FALSE(engine->is_running(""));
    engine->containers.clear();
}

TEST_CASE_FIXTURE(simulation, "shared locks are owned together, up to the first exclusive one in the queue") {
    async_mutex mutex;
    const auto strand = context.get_executor();
    std::optional<async_lock> first{std::in_place, mutex, strand, "", lock_mode::shared};
    std::optional<async_lock> second{std::in_place, mutex, strand, "", lock_mode::shared};
    std::optional<async_lock> gives_up{std::in_place, mutex, strand};
    std::optional<async_lock> third{std::in_place, mutex, strand, "", lock_mode::shared};
    const async_lock writer{mutex, strand};
    CHECK((first->owned() && second->owned() && !gives_up->owned() && !third->owned()));
    gives_up.reset();
    CHECK(third->owned());
    third.reset();
    first.reset();
    CHECK_FALSE(writer.owned());
    second.reset();
    CHECK(writer.owned());
}
