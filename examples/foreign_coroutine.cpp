// Awaits a run from a coroutine type that is not Asio's. All it takes is a callback that resumes the coroutine.

#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>

#include <coroutine>
#include <iostream>

namespace {

/// A minimal stand-in for the task type of any coroutine library.
struct task {
    // NOLINTBEGIN(readability-convert-member-functions-to-static): the compiler calls them on an object.
    struct promise_type {
        task get_return_object() { return {}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() { std::terminate(); }
    };
    // NOLINTEND(readability-convert-member-functions-to-static)
};

class run_awaiter : public std::suspend_always {
public:
    run_awaiter(cofferdam::runner& runner, cofferdam::request request)
        : runner_(runner), request_(std::move(request)) {}

    // The handler never runs inside async_run. It runs on the runner's executor, unless it is bound to another.
    void await_suspend(std::coroutine_handle<> coroutine) {
        runner_.async_run(std::move(request_), [this, coroutine](cofferdam::error_code, cofferdam::result result) {
            result_ = std::move(result);
            coroutine.resume();
        });
    }

    cofferdam::result await_resume() { return std::move(result_); }

private:
    cofferdam::runner& runner_;
    cofferdam::request request_;
    cofferdam::result result_;
};

task print_in_upper_case(cofferdam::runner& runner) {
    const auto result =
        co_await run_awaiter(runner, cofferdam::request::argv({"tr", "a-z", "A-Z"}).input("not asio\n"));
    std::cout << result.out.data << result.error;
}

} // namespace

int main() {
    boost::asio::io_context context;
    cofferdam::runner runner{context.get_executor(), cofferdam::policy::allow_all()};
    print_in_upper_case(runner);
    context.run();
}
