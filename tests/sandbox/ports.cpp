// Connections to a sandbox's ports. scripts/test-kubernetes runs these in pods too.

#include "testing/sandbox_rig.hpp"

#include <boost/asio/read.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket.hpp>

using namespace testing;

namespace {

namespace beast = boost::beast;

/// Port 7000 echoes, 7001 never reads, 7002 sends without end, and 7003 resets. Port 8000 speaks HTTP and WebSocket.
constexpr const char* servers = R"js(
const net = require("net"), quiet = socket => socket.on("error", () => {});
const listen = (server, port) => new Promise(done => server.listen(port, "127.0.0.1", done));
const web = require("http").createServer((request, response) => request.pipe(response));
web.on("upgrade", (request, socket) => {
    const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    quiet(socket).write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
        `Sec-WebSocket-Accept: ${require("crypto").createHash("sha1").update(key).digest("base64")}\r\n\r\n`);
    // Each short frame goes back without its mask, and so a close frame is answered too.
    socket.on("data", frame => socket.write(Buffer.from(
        [frame[0], frame[1] & 127, ...frame.subarray(6).map((byte, index) => byte ^ frame[2 + index % 4])])));
});
Promise.all([
    listen(web, 8000),
    listen(net.createServer({allowHalfOpen: true}, socket => quiet(socket).pipe(socket)), 7000),
    listen(net.createServer({pauseOnConnect: true}, quiet), 7001),
    listen(net.createServer(socket => require("fs").createReadStream("/dev/zero").pipe(quiet(socket))), 7002),
    listen(net.createServer(socket => socket.on("data", () => socket.resetAndDestroy())), 7003),
]).then(() => console.log("listening"));
)js";

/// An operation on a stream, and what it has completed with.
struct transfer {
    std::optional<error_code> code;
    std::size_t size = 0;
    asio::cancellation_signal cancellation;

    auto handler() {
        return asio::bind_cancellation_slot(cancellation.slot(), [this](error_code error, std::size_t bytes) {
            code = error;
            size = bytes;
        });
    }
};

struct port_rig : sandbox_rig {
    explicit port_rig(request template_request = fresh(""), options config = test_options(),
                      const sandbox_options& limits = {})
        : sandbox_rig(std::move(template_request), limits, std::move(config)) {
        const auto server = get<process>(test_sandbox.async_spawn(request::argv({"node", "-e", servers})));
        REQUIRE(get<output_slice>(server.async_read(stream::out, 0, 100)).data == "listening\n");
    }

    port_stream connect(std::uint16_t port) {
        auto made = get<port_stream>(test_sandbox.async_connect(port));
        REQUIRE_MESSAGE(!made.code, made.error());
        return std::move(made).take_value();
    }

    error_code await_end(const transfer& pending) {
        until([&] { return pending.code.has_value(); });
        return pending.code.value_or(error_code{});
    }

    std::string echo(port_stream& connection, const std::string& text) {
        std::string answer(text.size(), '\0');
        transfer writing;
        transfer reading;
        asio::async_write(connection, asio::buffer(text), writing.handler());
        asio::async_read(connection, asio::buffer(answer), reading.handler());
        CHECK_FALSE(await_end(writing));
        CHECK_FALSE(await_end(reading));
        return answer;
    }

    error_code read_error(port_stream& connection) {
        std::string bytes(64UL << 20U, '\0');
        transfer reading;
        asio::async_read(connection, asio::buffer(bytes), reading.handler());
        return await_end(reading);
    }
};

asio::awaitable<void> use_http_and_websocket(port_stream connection) {
    beast::flat_buffer buffer;
    for (const auto& body : {std::string{"short"}, std::string(100'000, 'x')}) {
        beast::http::request<beast::http::string_body> asked{beast::http::verb::post, "/", 11, body};
        asked.set(beast::http::field::host, "sandbox");
        asked.prepare_payload();
        co_await beast::http::async_write(connection, asked, asio::use_awaitable);
        beast::http::response<beast::http::string_body> answer;
        co_await beast::http::async_read(connection, buffer, answer, asio::use_awaitable);
        CHECK((answer.body() == asked.body()));
    }
    beast::websocket::stream<port_stream> socket{std::move(connection)};
    socket.set_option(beast::websocket::stream_base::timeout::suggested(beast::role_type::client));
    co_await socket.async_handshake("sandbox", "/", asio::use_awaitable);
    const std::string message = "hello";
    co_await socket.async_write(asio::buffer(message), asio::use_awaitable);
    co_await socket.async_read(buffer, asio::use_awaitable);
    CHECK(beast::buffers_to_string(buffer.data()) == message);
    const beast::websocket::close_reason reason{beast::websocket::close_code::normal};
    co_await socket.async_close(reason, asio::use_awaitable);
    CHECK_FALSE(socket.is_open());
}

} // namespace

TEST_CASE_FIXTURE(port_rig, "Beast's HTTP and WebSocket work on a port, and a cell beside them") {
    await(use_http_and_websocket(connect(8000)));
    CHECK(run_in_sandbox(request::python("x = 41").interpreter("main"))->succeeded());
    CHECK(run_in_sandbox(request::python("x + 1").interpreter("main"))->outputs.at(0).at("text/plain") == "42");
    CHECK(get<sandbox_usage>(test_sandbox.async_usage()).cpu > 0ms);
}

TEST_CASE_FIXTURE(port_rig, "a connection carries bytes and their end, and says why it has failed") {
    auto connection = connect(7000);
    const auto text = random_name(256) + std::string(5'000'000, 'x') + random_name(256);
    CHECK((echo(connection, text) == text));
    connection.shutdown_send();
    CHECK(read_error(connection) == asio::error::eof);
    transfer late;
    connection.async_write_some(asio::buffer(text), late.handler());
    CHECK(await_end(late) == asio::error::broken_pipe);

    auto reset = connect(7003);
    transfer first;
    reset.async_write_some(asio::buffer(text, 1), first.handler());
    CHECK(read_error(reset) == asio::error::connection_reset);

    const auto refused = get<port_stream>(test_sandbox.async_connect(9));
    CHECK(refused.code == asio::error::connection_refused);
    CHECK_HAS(refused.error(), "port 9 of the sandbox");
    CHECK(get<port_stream>(test_sandbox.async_connect(0)).code == errc::invalid_request);
}

TEST_CASE_FIXTURE(port_rig, "a side that does not read holds up only its own connection, in bounded memory") {
    const auto before = get<sandbox_usage>(test_sandbox.async_usage()).memory_bytes;
    auto unread = connect(7002);
    auto deaf = connect(7001);
    const std::string flood(256UL << 20U, 'x');
    transfer writing;
    asio::async_write(deaf, asio::buffer(flood), writing.handler());
    run_for(500ms);
    auto other = connect(7000);
    CHECK(echo(other, "beside") == "beside");
    CHECK(get<sandbox_usage>(test_sandbox.async_usage()).memory_bytes < before + (32UL << 20U));

    writing.cancellation.emit(asio::cancellation_type::terminal);
    CHECK(await_end(writing) == asio::error::operation_aborted);
    CHECK(writing.size < 32UL << 20U);
}

TEST_CASE_FIXTURE(port_rig, "a cancelled read loses nothing, and closing cancels what is pending") {
    auto connection = connect(7000);
    char byte = 0;
    transfer cancelled;
    connection.async_read_some(asio::buffer(&byte, 1), cancelled.handler());
    cancelled.cancellation.emit(asio::cancellation_type::total);
    CHECK(await_end(cancelled) == asio::error::operation_aborted);
    CHECK(echo(connection, "whole") == "whole");

    transfer closed;
    connection.async_read_some(asio::buffer(&byte, 1), closed.handler());
    connection = {};
    CHECK(await_end(closed) == asio::error::operation_aborted);
    // With no connection or process left, the open sandbox does not keep the context running.
    sandbox_stdout("pkill -x node");
    context.restart();
    context.run_for(1min);
    CHECK(context.stopped());
}

TEST_CASE("connections are bounded, take no process, and end with the sandbox") {
    auto config = test_options();
    config.network.max_connections = 3;
    config.network.connect_timeout = 3s;
    port_rig test{fresh(""), config};
    const auto* count_tasks = "ls -d /proc/*/task/* | grep -cv \"self\\|/$$/\"";
    const auto tasks = std::stoi(test.sandbox_stdout(count_tasks));
    std::array open{test.connect(7000), test.connect(7000), test.connect(7000)};
    CHECK(std::stoi(test.sandbox_stdout(count_tasks)) <= tasks + 1);
    CHECK(test.get<port_stream>(test.test_sandbox.async_connect(7000)).code == errc::queue_timeout);
    open[0].close();
    auto next = test.connect(7000);
    CHECK(test.echo(next, "room") == "room");

    CHECK_FALSE(test.get<sync_report>(test.test_sandbox.async_close()).code);
    CHECK(test.read_error(next) == errc::sandbox_closed);
    CHECK(test.get<port_stream>(test.test_sandbox.async_connect(7000)).code == errc::sandbox_closed);
}

TEST_CASE("an open connection holds up no fork or snapshot, and the container still has no network") {
    const bool is_pod = engine_name() == "kubernetes";
    port_rig test{fresh("").writable_root(!is_pod)};
    auto connection = test.connect(7000);
    char byte = 0;
    transfer reading;
    connection.async_read_some(asio::buffer(&byte, 1), reading.handler());
    CHECK(test.get<sandbox>(test.test_sandbox.async_fork()).error() == "");
    if (!is_pod) {
        CHECK(test.sandbox_stdout("ls /sys/class/net") == "lo\n");
        snapshot_filter own;
        own.include_named = true;
        own.name = "cofferdam-test:" + random_name();
        CHECK(test.get<image_report>(test.test_sandbox.async_snapshot(own.name)).error == "");
        CHECK(test.get<snapshot_report>(test.runner.async_remove_snapshots(own)).removed.size() == 1);
    }
    transfer writing;
    connection.async_write_some(asio::buffer("x", 1), writing.handler());
    CHECK_FALSE(test.await_end(writing));
    CHECK_FALSE(test.await_end(reading));
    CHECK(byte == 'x');
}
