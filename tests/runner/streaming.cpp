#include "testing/rig.hpp"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/steady_timer.hpp>

#include <csignal>

using namespace testing;
using namespace asio::experimental::awaitable_operators;

namespace {

constexpr auto with_error = asio::as_tuple(asio::use_awaitable);

asio::awaitable<void> pause(std::chrono::milliseconds time) {
    asio::steady_timer timer{co_await asio::this_coro::executor, time};
    co_await timer.async_wait(asio::use_awaitable);
}

asio::awaitable<std::string> read_all(running_command& command) {
    std::string output;
    for (;;) {
        const auto [error, next] = co_await command.async_read(with_error);
        if (error) {
            CHECK(error == asio::error::eof);
            co_return output;
        }
        output += next.data;
    }
}

asio::awaitable<void> write_all(running_command& command, std::string bytes) {
    co_await command.async_write(std::move(bytes));
    command.close_input();
}

asio::awaitable<void> converse(runner& test_runner) {
    auto command =
        co_await test_runner.async_start(reused("read -r a; echo out $a; read -r b; echo err $b >&2; cat; exit 4"));
    co_await command.async_write("one\n");
    auto next = co_await command.async_read();
    CHECK((next.stream == stream::out && next.data == "out one\n"));
    co_await command.async_write("two\n");
    next = co_await command.async_read();
    CHECK((next.stream == stream::err && next.data == "err two\n"));
    command.close_input();
    const auto [closed] = co_await command.async_write("late", with_error);
    CHECK(closed == asio::error::broken_pipe);
    const auto end = co_await command.async_wait();
    CHECK(end.exit_code == 4);
    CHECK(end.out.data == "out one\n");
}

asio::awaitable<void> echo_large_input(runner& test_runner) {
    std::string bytes(20UL << 20U, '\0');
    for (std::size_t i = 0; i < bytes.size(); i += 997) {
        bytes[i] = static_cast<char>(i);
    }
    auto command = co_await test_runner.async_start(reused("cat").timeout(2min));
    const auto echoed = co_await (write_all(command, bytes) && read_all(command));
    CHECK((echoed == bytes));
    const auto end = co_await command.async_wait();
    CHECK(end.out.total_bytes == bytes.size());
    CHECK(end.out.data.size() == 1UL << 20U);
}

asio::awaitable<void> read_slowly(runner& test_runner) {
    const folder work;
    auto held = co_await test_runner.async_start(reused("head -c 5M /dev/zero; touch done").workspace(work.path()));
    co_await pause(500ms);
    CHECK_FALSE(std::filesystem::exists(work / "done"));
    const auto output = co_await read_all(held);
    CHECK(output.size() == 5UL << 20U);

    auto unread = co_await test_runner.async_start(fresh("yes").timeout(500ms));
    const auto end = co_await unread.async_wait();
    CHECK(end.status == status::timed_out);
    CHECK(end.out.total_bytes < 1UL << 20U);
    const auto rest = co_await read_all(unread);
    CHECK(rest.size() == end.out.total_bytes);
}

asio::awaitable<void> signal_and_cancel(runner& test_runner) {
    auto command =
        co_await test_runner.async_start(reused("trap 'echo got it' USR1; echo up; while :; do read -t 0.1; done"));
    co_await command.async_read();
    const auto read_or_pause = co_await (command.async_read(asio::use_awaitable) || pause(50ms));
    const auto wait_or_pause = co_await (command.async_wait(asio::use_awaitable) || pause(50ms));
    CHECK(read_or_pause.index() + wait_or_pause.index() == 2);
    command.signal(SIGUSR1);
    const auto answer = co_await command.async_read();
    CHECK(answer.data == "got it\n");
    command.cancel();
    const auto [error, end] = co_await command.async_wait(with_error);
    CHECK(error == asio::error::operation_aborted);
    CHECK(end.status == status::cancelled);
}

asio::awaitable<void> write_to_non_reader(runner& test_runner) {
    auto command = co_await test_runner.async_start(reused("exec <&-; sleep 600"));
    const auto [error] = co_await command.async_write(std::string(4UL << 20U, 'x'), with_error);
    CHECK(error == asio::error::broken_pipe);
}

asio::awaitable<void> fail_to_start(runner& test_runner) {
    auto [error, command] = co_await test_runner.async_start(fresh("true").workspace("/not/there"), with_error);
    CHECK(error == errc::invalid_request);
    const auto [again, end] = co_await command.async_wait(with_error);
    CHECK(again == error);
    CHECK_HAS(end.error, "/not/there");

    const auto winner = co_await (test_runner.async_start(fresh("sleep 600"), asio::use_awaitable) || pause(1ms));
    CHECK(winner.index() == 1);
    CHECK(test_runner.stats().running == 0);
}

} // namespace

TEST_CASE_FIXTURE(rig, "output comes as it is written, and input as it is given") {
    await(converse(runner));
}

TEST_CASE_FIXTURE(rig, "streams lose nothing beyond the output limit") {
    await(echo_large_input(runner));
}

TEST_CASE_FIXTURE(rig, "a slow reader slows the command, and not its timeout") {
    await(read_slowly(runner));
}

TEST_CASE_FIXTURE(rig, "signals reach the command; cancelling a read or a wait does not") {
    await(signal_and_cancel(runner));
}

TEST_CASE_FIXTURE(rig, "a closed stdin is a broken pipe, and dropping the handle cancels the command") {
    await(write_to_non_reader(runner));
    until([&] { return runner.stats().outcomes.contains(status::cancelled); });
}

TEST_CASE_FIXTURE(rig, "a start can fail, or be cancelled") {
    await(fail_to_start(runner));
}
