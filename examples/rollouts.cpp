// Prepares a stored workspace once, and forks it into 16 rollouts that diverge, each in a sandbox of its own.
//
// usage: example_rollouts FOLDER

#include <cofferdam/runner.hpp>
#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>

#include <iostream>

namespace asio = boost::asio;
using namespace cofferdam;

request in_workspace(std::shared_ptr<workspaces> files, std::string tenant, std::string script = {}) {
    return request::script(std::move(script)).stored_workspace(std::move(files)).tenant(std::move(tenant));
}

asio::awaitable<std::string> roll_out(runner& sandboxes, std::shared_ptr<workspaces> files, int number) {
    const auto name = "rollout-" + std::to_string(number);
    co_await files->async_fork("prepared", "", name);
    auto box = co_await sandboxes.async_open(in_workspace(files, name).memory(64UL << 20U));
    co_await box.async_run(request::script("factor=" + std::to_string(number)).shell("main"));
    co_await box.async_run(request::script("jq -s \"add * $factor\" numbers >score").shell("main"));
    const auto score = co_await box.async_read_file("score");
    co_await box.async_close(); // The score is now in this rollout's stored workspace.
    co_return name + ": " + score.data;
}

int main(int argc, char** argv) {
    if (argc != 2) {
        std::cerr << "usage: example_rollouts FOLDER\n";
        return 2;
    }
    const std::filesystem::path data = argv[1];
    asio::io_context context;
    runner sandboxes{context.get_executor(), policy::allow_all()};
    const auto files =
        std::make_shared<workspaces>(context.get_executor(), open_sqlite_store(data / "files.db"), data / "folders");
    const auto in_prepared = [&](std::string script) {
        auto done = sandboxes.async_run(in_workspace(files, "prepared", std::move(script)), asio::use_future);
        context.restart();
        context.run();
        return done.get().out.data;
    };

    in_prepared("seq 100 >numbers");
    std::vector<std::future<std::string>> rollouts;
    for (int number = 1; number <= 16; ++number) {
        rollouts.push_back(asio::co_spawn(context, roll_out(sandboxes, files, number), asio::use_future));
    }
    context.restart();
    context.run();
    for (auto& rollout : rollouts) {
        std::cout << rollout.get();
    }
    std::cout << "prepared: " << in_prepared("ls");
}
