// Compares a request through the API bridge with a direct one, and measures what the network code costs a run that has
// no network.

#include "baselines.hpp"
#include "harness.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

#include <fstream>
#include <thread>

namespace bench {
namespace {

using namespace cofferdam;
namespace asio = boost::asio;
using asio::ip::tcp;

/// A script that sends each request on a new connection and prints how long it took.
constexpr const char* client_script = R"sh(python3 -c '
import os, socket, time
host, port = os.environ["COFFERDAM_API_URL"][7:].split(":")
request = ("GET / HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\n\r\n" % os.environ["COFFERDAM_API_TOKEN"]).encode()
for _ in range(200):
    start = time.perf_counter()
    with socket.socket() as s:
        s.connect((host, int(port)))
        s.sendall(request)
        assert s.makefile("rb").read().endswith(b"\r\n\r\nok")
    print(1000 * (time.perf_counter() - start))
')sh";

class small_server {
public:
    small_server() : thread_([this] { accept(), context_.run(); }) {}
    small_server(const small_server&) = delete;
    small_server& operator=(const small_server&) = delete;
    ~small_server() { context_.stop(); }

    [[nodiscard]] const std::string& url() const { return url_; }

private:
    void accept() {
        acceptor_.async_accept([this](error_code error, tcp::socket socket) {
            std::string request_head;
            asio::read_until(socket, asio::dynamic_buffer(request_head), "\r\n\r\n", error);
            asio::write(socket, asio::buffer(std::string_view{"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"}),
                        error);
            accept();
        });
    }

    asio::io_context context_{1};
    tcp::acceptor acceptor_{context_, {asio::ip::address_v4::loopback(), 0}};
    std::string url_ = "http://127.0.0.1:" + std::to_string(acceptor_.local_endpoint().port());
    std::jthread thread_;
};

void add_times(series& samples, std::istream&& lines) {
    samples.milliseconds.insert(samples.milliseconds.end(), std::istream_iterator<double>{lines}, {});
}

} // namespace

void measure_network(report& results, std::size_t rounds) {
    const small_server api;
    const scratch_folder folder;
    const auto times_file = folder.path / "times";
    benchmark_runner with_network{options_for(engine_kind::docker_api)};
    benchmark_runner without_network{options_for(engine_kind::docker_api)};
    auto& direct = results.row("an HTTP request", "direct, on the host");
    auto& bridged = results.row("an HTTP request", "through the API bridge");
    const std::string workload = "`true` in a reused container";
    auto& never_networked = results.row(workload, "no network, on a runner that has never had one");
    auto& after_networked = results.row(workload, "no network, on a runner that has");
    auto& with_bridge = results.row(workload, "with an API bridge");
    with_network.run_once(reuse_request("true"));
    without_network.run_once(reuse_request("true"));
    for (std::size_t round = 0; round < rounds; ++round) {
        run_on_host("COFFERDAM_API_TOKEN=none COFFERDAM_API_URL=" + api.url() + ' ' + client_script + " >" +
                    times_file.native());
        add_times(direct, std::ifstream{times_file});
        add_times(bridged, std::istringstream{
                               with_network.run_once(reuse_request(client_script).api_bridge(api.url())).out.data});
        for (int batch = 0; batch < 8; ++batch) {
            without_network.repeat(never_networked, reuse_request("true"), 25);
            with_network.repeat(after_networked, reuse_request("true"), 25);
        }
        with_network.repeat(with_bridge, reuse_request("true").api_bridge(api.url()), 100);
    }
    results.expect_at_most("a bridged request less a direct one, ms", bridged.p50() - direct.p50(), 2);
    results.expect_at_most("a run with no network: beside runs that have one / apart",
                           after_networked.p50() / never_networked.p50(), 1.05);
}

} // namespace bench
