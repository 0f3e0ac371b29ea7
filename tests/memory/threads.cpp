// One runner used from several threads, on the real clock. This is what ThreadSanitizer needs to see.

#include "memory/simulation.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_future.hpp>

#include <thread>

using namespace testing;

namespace {

void use_runner(runner& shared, sandbox& test_sandbox, const std::string& tenant) {
    constexpr auto future = asio::use_future;
    for (int round = 0; round < 25; ++round) {
        const auto nonce = tenant + std::to_string(round);
        auto reused = shared.async_run(reuse_run("ls file:a say:" + nonce).tenant(tenant), future);
        auto in_shell = test_sandbox.async_run(fresh_run("say:" + nonce).shell("main"), future);

        auto command = shared.async_start(fresh_run("say:" + nonce + " sleep:999000"), future).get();
        CHECK(command.async_read(future).get().data == nonce);
        command.cancel();
        // ThreadSanitizer cannot see an exception's reference count, which is in libstdc++, so none crosses threads.
        error_code failure;
        CHECK(command.async_wait(asio::redirect_error(future, failure)).get().status == status::cancelled);
        CHECK(failure == asio::error::operation_aborted);

        CHECK(reused.get().out.data == nonce);
        CHECK(in_shell.get().out.data == nonce);
        CHECK(shared.stats().running >= 1);
    }
}

} // namespace

TEST_CASE("four threads run the context while four others call the runner") {
    asio::io_context context;
    std::shared_ptr<memory_engine> engine;
    auto shared = make_memory_runner(context, {}, engine);
    {
        std::vector<std::jthread> workers;
        const auto work = asio::make_work_guard(context);
        workers.reserve(4);
        for (int count = 0; count < 4; ++count) {
            workers.emplace_back([&] { context.run(); });
        }
        auto test_sandbox = shared.make_sandbox(fresh_run(""));
        {
            std::vector<std::jthread> callers;
            for (const char* tenant : {"a", "b", "c", "d"}) {
                callers.emplace_back(use_runner, std::ref(shared), std::ref(test_sandbox), tenant);
            }
        }
        shared.async_shutdown(shutdown_mode::drain, asio::use_future).get();
    }
    CHECK(shared.stats().outcomes[status::cancelled] == 100);
    CHECK(engine->containers.empty());
    CHECK(join(engine->violations) == "");
}
