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

request workspace_request(std::shared_ptr<workspaces> stored_workspaces, std::string tenant, std::string script = {}) {
    return request::script(std::move(script)).stored_workspace(std::move(stored_workspaces)).tenant(std::move(tenant));
}

asio::awaitable<std::string> run_rollout(runner& command_runner, std::shared_ptr<workspaces> stored_workspaces,
                                         int number) {
    const auto name = "rollout-" + std::to_string(number);
    co_await stored_workspaces->async_fork("prepared", "", name);
    auto session = co_await command_runner.async_open(workspace_request(stored_workspaces, name).memory(64UL << 20U));
    co_await session.async_run(request::script("factor=" + std::to_string(number)).shell("main"));
    co_await session.async_run(request::script("jq -s \"add * $factor\" numbers >score").shell("main"));
    const auto score = co_await session.async_read_file("score");
    co_await session.async_close(); // The score is now in this rollout's stored workspace.
    co_return name + ": " + score.data;
}

int main(int argc, char** argv) {
    if (argc != 2) {
        std::cerr << "usage: example_rollouts FOLDER\n";
        return 2;
    }
    const std::filesystem::path data_folder = argv[1];
    asio::io_context context;
    runner command_runner{context.get_executor(), policy::allow_all()};
    const auto stored_workspaces = std::make_shared<workspaces>(
        context.get_executor(), open_sqlite_store(data_folder / "files.db"), data_folder / "folders");
    const auto run_in_prepared_workspace = [&](std::string script) {
        auto finished = command_runner.async_run(workspace_request(stored_workspaces, "prepared", std::move(script)),
                                                 asio::use_future);
        context.restart();
        context.run();
        return finished.get().out.data;
    };

    run_in_prepared_workspace("seq 100 >numbers");
    std::vector<std::future<std::string>> rollouts;
    for (int number = 1; number <= 16; ++number) {
        rollouts.push_back(
            asio::co_spawn(context, run_rollout(command_runner, stored_workspaces, number), asio::use_future));
    }
    context.restart();
    context.run();
    for (auto& rollout : rollouts) {
        std::cout << rollout.get();
    }
    std::cout << "prepared: " << run_in_prepared_workspace("ls");
}
