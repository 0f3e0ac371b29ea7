// Sets a task's image up once, as root and as its author built it, and starts two rollouts from a snapshot of it.
//
// usage: examples/task_image/prepare.sh IMAGE PACKAGES && example_task_rollouts IMAGE PACKAGES SNAPSHOT

#include <cofferdam/runner.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>

#include <iostream>

namespace asio = boost::asio;
using namespace cofferdam;

/// Bash reads the file that BASH_ENV names before each script. The image's own .bashrc activates its Python.
request task(std::string image) {
    return request::script("").image(std::move(image)).as_built().env("BASH_ENV", "/root/.bashrc");
}

asio::awaitable<std::string> output_of(sandbox& session, std::string script) {
    const auto done = co_await session.async_run(request::script(std::move(script)).timeout(std::chrono::minutes{2}));
    if (!done.succeeded()) {
        throw std::runtime_error{done.err.data};
    }
    co_return done.out.data;
}

asio::awaitable<std::string> test_verdict(sandbox& session) {
    const auto done = co_await session.async_run(request::script("python -B -m unittest"));
    co_return done.err.data.substr(done.err.data.rfind('\n', done.err.data.size() - 2) + 1);
}

asio::awaitable<void> set_up(runner& command_runner, std::string image, std::string packages, std::string snapshot) {
    auto session = co_await command_runner.async_open(task(std::move(image)));
    std::cout << co_await output_of(session, "echo $(whoami) in $PWD with $(command -v python)");

    co_await session.async_copy_in(std::move(packages), "/tmp/packages");
    co_await output_of(session, "find /tmp/packages -name '*.whl' -exec pip install --no-index {} +");
    co_await output_of(session, "find /tmp/packages -name '*.deb' -exec apt-get install --yes {} +");
    std::cout << "before the patch: " << co_await test_verdict(session);

    co_await output_of(session, "sed -i 's/[*] discount/* (1 - discount)/' prices.py");
    co_await output_of(session, "git commit --all --message 'Subtract the discount'");
    std::cout << "after the patch: " << co_await test_verdict(session);

    co_await session.async_snapshot(std::move(snapshot));
    co_await session.async_close();
}

asio::awaitable<void> roll_out(runner& command_runner, std::string snapshot) {
    auto first = co_await command_runner.async_open(task(snapshot));
    auto second = co_await command_runner.async_open(task(snapshot));
    co_await output_of(first, "git mv prices.py first.py");
    co_await output_of(second, "touch second.py");
    for (auto* rollout : {&first, &second}) {
        std::cout << co_await output_of(*rollout, "echo *.py");
        std::cout << co_await test_verdict(*rollout);
        co_await rollout->async_close();
    }
}

asio::awaitable<void> run_example(std::string image, std::string packages, std::string snapshot) {
    runner command_runner{co_await asio::this_coro::executor, policy::allow_all()};
    co_await set_up(command_runner, std::move(image), std::move(packages), snapshot);
    co_await roll_out(command_runner, snapshot);
    co_await command_runner.async_shutdown();
}

int main(int argc, char** argv) {
    if (argc != 4) {
        std::cerr << "usage: example_task_rollouts IMAGE PACKAGES SNAPSHOT\n";
        return 2;
    }
    asio::io_context context;
    auto finished = asio::co_spawn(context, run_example(argv[1], argv[2], argv[3]), asio::use_future);
    context.run();
    finished.get();
}
