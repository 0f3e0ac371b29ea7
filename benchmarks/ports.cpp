// Compares requests to a server in a sandbox, through `async_connect`, with the same server on the host's loopback.

#include "base/scope_exit.hpp"
#include "harness.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/asio/write.hpp>

#include <array>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <sstream>

namespace bench {
namespace {

using namespace cofferdam;
namespace asio = boost::asio;
using asio::use_awaitable;

constexpr const char* small_request = "A request from C++";
constexpr const char* download = "A download of 256 MiB from C++";

template <class Stream>
asio::awaitable<void> fetch(Stream& connection, series& samples, std::size_t size, std::size_t count) {
    const auto asked = "GET /" + std::to_string(size) + " HTTP/1.1\r\n\r\n";
    std::string body(1UL << 20U, '\0');
    for (; count > 0; --count) {
        const auto began = clock::now();
        co_await asio::async_write(connection, asio::buffer(asked), use_awaitable);
        std::string head;
        const auto head_size =
            co_await asio::async_read_until(connection, asio::dynamic_buffer(head), "\r\n\r\n", use_awaitable);
        for (auto received = head.size() - head_size; received < size;) {
            const auto more = co_await connection.async_read_some(asio::buffer(body), use_awaitable);
            received += more;
        }
        samples.milliseconds.push_back(milliseconds_since(began));
    }
}

asio::awaitable<void> compare_connections(report& results, runner& commands, std::uint16_t host_port,
                                          std::size_t rounds) {
    auto box = commands.make_sandbox(request{});
    std::ostringstream source;
    source << std::ifstream{PORT_SERVER}.rdbuf();
    const auto server = co_await box.async_spawn(request::python(source.str()), use_awaitable);
    const auto announced = co_await server.async_read(stream::out, 0, 100, use_awaitable);
    auto through_port =
        co_await box.async_connect(static_cast<std::uint16_t>(std::stoi(announced.data)), use_awaitable);
    asio::ip::tcp::socket direct{commands.get_executor()};
    direct.connect({asio::ip::address_v4::loopback(), host_port});
    for (std::size_t round = 0; round < rounds; ++round) {
        co_await fetch(direct, results.row(small_request, "loopback"), 100, 400);
        co_await fetch(through_port, results.row(small_request, "async_connect"), 100, 400);
        co_await fetch(direct, results.row(download, "loopback"), 256UL << 20U, 4);
        co_await fetch(through_port, results.row(download, "async_connect"), 256UL << 20U, 4);
    }
}

} // namespace

void measure_ports(report& results, std::size_t rounds) {
    // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): the command is a constant.
    auto* pipe = ::popen("exec '" HOST_PYTHON "' '" PORT_SERVER "'", "r");
    std::array<char, 64> line{};
    std::uint16_t port = 0;
    pid_t pid = 0;
    if (pipe == nullptr || std::fgets(line.data(), line.size(), pipe) == nullptr ||
        !(std::istringstream{line.data()} >> port >> pid)) {
        throw std::runtime_error{"benchmarks/port_server.py has not started"};
    }
    const scope_exit stop_server{[&] {
        ::kill(pid, SIGKILL);
        ::pclose(pipe);
    }};
    benchmark_runner host{options_for(engine_kind::docker_cli)};
    auto done = asio::co_spawn(host.context, compare_connections(results, host.runner, port, rounds), asio::use_future);
    host.run_until_idle();
    done.get();
    measure_forward(results, rounds);

    const auto p50 = [&](const std::string& workload, const std::string& method) {
        return results.row(workload, method).p50();
    };
    using row = std::pair<std::string, std::string>;
    for (const auto& [workload, method] : {row{small_request, "async_connect"}, row{"A request from Python", "forward"},
                                           row{"A request from Python, on a new connection", "forward"}}) {
        results.expect_at_most(std::string{workload}.append(": ").append(method) + "'s p50 less loopback's, ms",
                               p50(workload, method) - p50(workload, "loopback"), 0.5);
    }
    for (const auto& [workload, method] :
         {row{download, "async_connect"}, row{"A download of 256 MiB from Python", "forward"}}) {
        results.expect_at_least(std::string{workload}.append(": ").append(method) + "'s rate / loopback's",
                                p50(workload, "loopback") / p50(workload, method), 1.0 / 3);
    }
}

} // namespace bench
