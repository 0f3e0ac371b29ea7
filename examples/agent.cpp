// Gives a scripted "model" a shell over a tenant's stored files. Between its two sessions the tenant's folder is
// deleted.
//
// usage: example_agent FOLDER POLICY

#include <cofferdam/rules.hpp>
#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/tools.hpp>
#include <cofferdam/workspaces.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>

#include <iostream>

namespace asio = boost::asio;
namespace fs = std::filesystem;
using namespace cofferdam;

asio::awaitable<void> run_tool_calls(fs::path data_folder, fs::path policy_file, std::vector<std::string> calls) {
    const auto executor = co_await asio::this_coro::executor;
    runner command_runner{executor, policy::rules::load(policy_file)};
    auto stored_workspaces =
        std::make_shared<workspaces>(executor, open_sqlite_store(data_folder / "files.db"), data_folder / "folders");
    tools::registry registry{executor};
    registry.add(tools::standard(command_runner,
                                 request::script({}).stored_workspace(stored_workspaces).isolation(isolation::reuse)));

    // A real model is sent registry.definitions(tools::format::anthropic), and answers with calls such as these.
    for (const auto& arguments : calls) {
        const auto tool_result = co_await registry.async_call("bash_execute", arguments, tools::context{"acme"});
        std::cout << tool_result.text << '\n';
    }
    co_await command_runner.async_shutdown();
}

/// Runs one session of the agent. Only the files on disk last from one session to the next.
void run_session(const fs::path& data_folder, const fs::path& policy_file, std::vector<std::string> calls) {
    asio::io_context context;
    auto finished =
        asio::co_spawn(context, run_tool_calls(data_folder, policy_file, std::move(calls)), asio::use_future);
    context.run();
    finished.get();
}

int main(int argc, char** argv) {
    if (argc != 3) {
        std::cerr << "usage: example_agent FOLDER POLICY\n";
        return 2;
    }
    const fs::path data_folder = argv[1];
    run_session(
        data_folder, argv[2],
        {R"({"command": "mkdir tools; printf '%s\n' '#!/bin/sh' 'jq add \"$1\"' >tools/sum; chmod +x tools/sum"})",
         R"({"command": "echo '[1, 2, 39]' >numbers.json; ls"})", R"({"command": "sudo cp tools/sum /usr/bin"})"});
    fs::remove_all(data_folder / "folders");
    std::cout << "restarted, without the folder\n";
    run_session(data_folder, argv[2], {R"({"command": "tools/sum numbers.json"})"});
}
