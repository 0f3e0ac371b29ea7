// A request through the API bridge beside a direct one, and what the network's code costs a run that has none.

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

/// Prints the time of each request, each on a new connection.
constexpr const char* client = R"sh(python3 -c '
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
        door_.async_accept([this](error_code error, tcp::socket socket) {
            std::string asked;
            asio::read_until(socket, asio::dynamic_buffer(asked), "\r\n\r\n", error);
            asio::write(socket, asio::buffer(std::string_view{"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"}),
                        error);
            accept();
        });
    }

    asio::io_context context_{1};
    tcp::acceptor door_{context_, {asio::ip::address_v4::loopback(), 0}};
    std::string url_ = "http://127.0.0.1:" + std::to_string(door_.local_endpoint().port());
    std::jthread thread_;
};

void add_times(series& into, std::istream&& lines) {
    into.milliseconds.insert(into.milliseconds.end(), std::istream_iterator<double>{lines}, {});
}

} // namespace

void measure_network(report& all, std::size_t rounds) {
    const small_server api;
    const scratch_folder folder;
    const auto times = folder.path / "times";
    subject used{on(engine_kind::docker_api)};
    subject unused{on(engine_kind::docker_api)};
    auto& direct = all.of("an HTTP request", "direct, on the host");
    auto& bridged = all.of("an HTTP request", "through the API bridge");
    const std::string work = "`true` in a reused container";
    auto& apart = all.of(work, "no network, on a runner that has never had one");
    auto& beside = all.of(work, "no network, on a runner that has");
    auto& with_bridge = all.of(work, "with an API bridge");
    used.once(reused("true"));
    unused.once(reused("true"));
    for (std::size_t round = 0; round < rounds; ++round) {
        run_on_host("COFFERDAM_API_TOKEN=none COFFERDAM_API_URL=" + api.url() + ' ' + client + " >" + times.native());
        add_times(direct, std::ifstream{times});
        add_times(bridged, std::istringstream{used.once(reused(client).api_bridge(api.url())).out.data});
        for (int turn = 0; turn < 8; ++turn) {
            unused.repeat(apart, reused("true"), 25);
            used.repeat(beside, reused("true"), 25);
        }
        used.repeat(with_bridge, reused("true").api_bridge(api.url()), 100);
    }
    all.at_most("a bridged request less a direct one, ms", bridged.p50() - direct.p50(), 2);
    all.at_most("a run with no network: beside runs that have one / apart", beside.p50() / apart.p50(), 1.05);
}

} // namespace bench
