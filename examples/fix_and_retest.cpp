// One sandbox over many steps: starts an HTTP server, tests it from later commands, and edits a file until the test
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

asio::awaitable<void> work() {
    runner sandboxes{co_await asio::this_coro::executor, policy::allow_all()};
    auto box = co_await sandboxes.async_open(request::script({}));
    co_await box.async_write_file("server.py", server_code);
    co_await box.async_write_file("answer.py", "answer = 6 + 7\n");
    const auto server = co_await box.async_spawn(request::argv({"python3", "server.py"}));
    co_await server.async_read(stream::out, 0, 100); // It is listening once it has said so.
    co_await box.async_run(request::script(test_code).shell("main"));

    // What a model might try.
    std::vector<std::pair<std::string, std::string>> edits{{"+ 7", "* 6"}, {"* 6", "* 7"}};
    for (auto edit = edits.begin();; ++edit) {
        const auto test = co_await box.async_run(request::script("check").shell("main"));
        std::cout << test.out.data;
        if (test.succeeded() || edit == edits.end()) {
            break;
        }
        auto file = co_await box.async_read_file("answer.py");
        file.data.replace(file.data.find(edit->first), edit->first.size(), edit->second);
        co_await box.async_write_file("answer.py", file.data);
    }

    server.signal(SIGTERM);
    const auto ended = co_await server.async_wait();
    std::cout << "the server has answered " << std::ranges::count(ended.err.data, '\n') << " requests\n";
    co_await box.async_close();
}

int main() {
    asio::io_context context;
    auto done = asio::co_spawn(context, work(), asio::use_future);
    context.run();
    done.get();
}
