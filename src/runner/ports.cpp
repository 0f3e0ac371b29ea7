// The public members of `port_stream`, and `sandbox::async_connect`.

#include "base/text.hpp"
#include "runner/impl_access.hpp"
#include "runner/sandbox_impl.hpp"

namespace cofferdam {

namespace detail {

/// The state of one `port_stream`.
struct port_impl {
    std::shared_ptr<sandbox_impl> sandbox;
    std::shared_ptr<port_connection> connection;

    void close() const { sandbox->link().disconnect(*connection); }
};

namespace {

using shared_port = std::shared_ptr<port_impl>;

/// Sets `port.connection` as soon as there is one to close.
awaitable<void> connect_within_limits(operation& op, port_impl& port, std::uint16_t number) {
    auto& box = *port.sandbox;
    const auto& limits = box.runner->config.network;
    if (number == 0) {
        throw failure{errc::invalid_request, "the port must be from 1 to 65535"};
    }
    box.throw_if_shut_down();
    co_await box.prepare();
    co_await box.ensure_open(op);

    auto& link = box.link();
    const auto deadline = after(limits.connect_timeout);
    const auto has_room = [&] {
        return link.port_count() < limits.max_connections || link.broken() || box.end_reason();
    };
    const bool in_time = co_await op.wait_until(link.changes(), has_room, deadline);
    box.close_if_lost({});
    box.throw_if_ended();
    if (!in_time) {
        throw failure{errc::queue_timeout, "the sandbox still had its limit of " +
                                               std::to_string(limits.max_connections) + " connections after " +
                                               to_text(limits.connect_timeout)};
    }
    auto& connection = *(port.connection = link.connect(number));
    const auto settled = [&] { return connection.is_connected() || connection.failure(); };
    co_await op.wait_until(connection.changes(), settled, deadline);
    if (!connection.is_connected()) {
        box.throw_if_ended();
        const error_code error = connection.failure() ? connection.failure() : asio::error::timed_out;
        throw failure{error,
                      "cannot connect to port " + std::to_string(number) + " of the sandbox: " + error.message()};
    }
}

awaitable<error_code> connect_stream(operation& op, port_stream& stream, std::shared_ptr<sandbox_impl> box,
                                     std::uint16_t number) {
    const sandbox_impl::activity activity{box, sandbox_impl::activity::kind::waiting};
    auto port = std::make_shared<port_impl>();
    port->sandbox = box;
    error_code error;
    std::string cause;
    try {
        co_await connect_within_limits(op, *port, number);
    } catch (const std::exception& thrown) {
        error = failure::from(thrown, errc::start_failed).code();
        cause = thrown.what();
        if (port->connection) {
            port->close();
        }
        port.reset();
    }
    stream = impl_access::make<port_stream>(std::move(port), box->runner->io, std::move(cause));
    co_return error;
}

awaitable<error_code> read_some(operation& op, std::size_t& size, shared_port port,
                                std::vector<asio::mutable_buffer> buffers) {
    auto& connection = *port->connection;
    if (buffers.empty()) {
        co_return error_code{};
    }
    co_await op.wait_until(connection.changes(), [&] { return connection.can_read(); });
    size = connection.read(buffers);
    if (size == 0) {
        co_return connection.read_error();
    }
    port->sandbox->note_traffic();
    co_return error_code{};
}

awaitable<error_code> write_some(operation& op, std::size_t& size, shared_port port,
                                 std::vector<asio::const_buffer> buffers) {
    auto& connection = *port->connection;
    while (!buffers.empty() && !connection.can_write()) {
        const bool polls = connection.is_backed_up();
        const auto has_changed = [&] { return connection.can_write() || connection.is_backed_up() != polls; };
        const auto deadline = polls ? after(std::chrono::milliseconds{10}) : never;
        co_await op.wait_until(connection.changes(), has_changed, deadline);
    }
    if (buffers.empty() || connection.write_error()) {
        co_return connection.write_error();
    }
    size = connection.write(buffers);
    port->sandbox->note_traffic();
    co_return error_code{};
}

} // namespace

void connect_to_port(const std::shared_ptr<sandbox_impl>& impl, std::uint16_t port, handler<port_stream> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), connect_stream, impl, port);
}

void read_from_port(const shared_port& impl, std::vector<asio::mutable_buffer> buffers, handler<std::size_t> done) {
    start_operation(impl->sandbox->runner->context_for_operation(), std::move(done), read_some, impl,
                    std::move(buffers));
}

void write_to_port(const shared_port& impl, std::vector<asio::const_buffer> buffers, handler<std::size_t> done) {
    start_operation(impl->sandbox->runner->context_for_operation(), std::move(done), write_some, impl,
                    std::move(buffers));
}

} // namespace detail

port_stream::port_stream(std::shared_ptr<detail::port_impl> state, executor_type io, std::string error) noexcept
    : state_(std::move(state)), executor_(std::move(io)), error_(std::move(error)) {}

port_stream& port_stream::operator=(port_stream&& other) noexcept {
    port_stream previous{std::move(other)};
    std::swap(state_, previous.state_);
    std::swap(executor_, previous.executor_);
    std::swap(error_, previous.error_);
    return *this;
}

port_stream::~port_stream() {
    close();
}

void port_stream::shutdown_send() {
    asio::post(state_->sandbox->runner->strand, [port = state_] { port->connection->shutdown_send(); });
}

void port_stream::close() {
    if (state_) {
        asio::post(state_->sandbox->runner->strand, [port = state_] { port->close(); });
    }
}

} // namespace cofferdam
