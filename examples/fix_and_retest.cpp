// Uses one sandbox for many steps: starts an HTTP server, tests it from later commands, and edits a file until the test
// passes.

#include <cofferdam/runner.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>

#include <algorithm>
#include <iostream>

namespace asio = boost::asio;
using namespace cofferdam;

constexpr const char* server_code = R"(
import http.server, runpy
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % runpy.run_path("answer.py")["answer"])
server = http.server.HTTPServer(("localhost", 8000), Handler)
print("listening", flush=True)
server.serve_forever()
)";

constexpr const char* test_code = R"sh(
check() { got=$(curl -s localhost:8000); [ "$got" = 42 ] && echo passed || { echo "expected 42, got $got"; false; }; }
)sh";

asio::awaitable<void> fix_and_retest() {
    runner command_runner{co_await asio::this_coro::executor, policy::allow_all()};
    auto session = co_await command_runner.async_open(request::script({}));
    co_await session.async_write_file("server.py", server_code);
    co_await session.async_write_file("answer.py", "answer = 6 + 7\n");
    const auto server = co_await session.async_spawn(request::argv({"python3", "server.py"}));
    co_await server.async_read(stream::out, 0, 100); // Waits for the server to print "listening".
    co_await session.async_run(request::script(test_code).shell("main"));

    // These are edits that a language model might try, as pairs of old and new text.
    std::vector<std::pair<std::string, std::string>> edits{{"+ 7", "* 6"}, {"* 6", "* 7"}};
    for (auto edit = edits.begin();; ++edit) {
        const auto test_result = co_await session.async_run(request::script("check").shell("main"));
        std::cout << test_result.out.data;
        if (test_result.succeeded() || edit == edits.end()) {
            break;
        }
        auto file = co_await session.async_read_file("answer.py");
        file.data.replace(file.data.find(edit->first), edit->first.size(), edit->second);
        co_await session.async_write_file("answer.py", file.data);
    }

    server.signal(SIGTERM);
    const auto server_result = co_await server.async_wait();
    std::cout << "the server has answered " << std::ranges::count(server_result.err.data, '\n') << " requests\n";
    co_await session.async_close();
}

int main() {
    asio::io_context context;
    auto finished = asio::co_spawn(context, fix_and_retest(), asio::use_future);
    context.run();
    finished.get();
}
