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

asio::awaitable<void> converse(fs::path data, fs::path policy_file, std::vector<std::string> calls) {
    const auto io = co_await asio::this_coro::executor;
    runner sandboxes{io, policy::rules::load(policy_file)};
    auto files = std::make_shared<workspaces>(io, open_sqlite_store(data / "files.db"), data / "folders");
    tools::registry registry{io};
    registry.add(tools::standard(sandboxes, request::script({}).stored_workspace(files).isolation(isolation::reuse)));

    // A real model is sent registry.definitions(tools::format::anthropic), and answers with calls such as these.
    for (const auto& arguments : calls) {
        const auto answer = co_await registry.async_call("bash_execute", arguments, tools::context{"acme"});
        std::cout << answer.text << '\n';
    }
    co_await sandboxes.async_shutdown();
}

/// Nothing but the files on disk lasts from one session to the next.
void session(const fs::path& data, const fs::path& policy_file, std::vector<std::string> calls) {
    asio::io_context context;
    auto done = asio::co_spawn(context, converse(data, policy_file, std::move(calls)), asio::use_future);
    context.run();
    done.get();
}

int main(int argc, char** argv) {
    if (argc != 3) {
        std::cerr << "usage: example_agent FOLDER POLICY\n";
        return 2;
    }
    const fs::path data = argv[1];
    session(data, argv[2],
            {R"({"command": "mkdir tools; printf '%s\n' '#!/bin/sh' 'jq add \"$1\"' >tools/sum; chmod +x tools/sum"})",
             R"({"command": "echo '[1, 2, 39]' >numbers.json; ls"})", R"({"command": "sudo cp tools/sum /usr/bin"})"});
    fs::remove_all(data / "folders");
    std::cout << "restarted, without the folder\n";
    session(data, argv[2], {R"({"command": "tools/sum numbers.json"})"});
}
