#include "service/transport/http_connection.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "base/with_error.hpp"
#include "service/routes.hpp"
#include "service/transport/upgrades.hpp"
#include "service/transport/websocket.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

namespace cofferdam::service {
namespace {

constexpr std::uint32_t max_header_bytes = 16U << 10U;
/// Longer than that of load balancers, so that they are the ones to close an idle connection.
constexpr std::chrono::seconds idle_timeout{120};

using request_parser = http::request_parser<http::string_body>;

class http_connection {
public:
    http_connection(http_context& context, connection& link)
        : context_(context), shared_(context.shared), link_(link) {}

    awaitable<void> serve() {
        if (context_.tls != nullptr) {
            const auto timeout = link_.stream.close_after(header_timeout);
            co_await context_.strangers.wait_for_turn();
            co_await link_.stream.secure(*context_.tls, boost::beast::role_type::server);
        }
        for (auto patience = header_timeout; stays_open_; patience = idle_timeout) {
            const bool has_request = co_await wait_for_request(patience);
            if (!has_request) {
                break;
            }
            co_await serve_request();
        }
    }

private:
    awaitable<bool> wait_for_request(std::chrono::seconds patience) {
        if (buffer_.size() == 0) {
            buffer_.shrink_to_fit();
            const auto timeout = link_.stream.close_after(patience);
            const auto [error, size] = co_await link_.stream.async_read_some(buffer_.prepare(4096), with_error);
            buffer_.commit(size);
        }
        co_return buffer_.size() > 0;
    }

    awaitable<void> serve_request() {
        request_parser parser;
        parser.header_limit(max_header_bytes);
        parser.body_limit(shared_.config.max_body);
        const scope_exit leave_key{[this] {
            if (link_.key) {
                --std::exchange(link_.key, nullptr)->owner.connections;
                link_.idle_since = clock::now();
            }
        }};
        std::optional<response> answer;
        try {
            answer = co_await read_and_serve(parser);
        } catch (const http_error& refusal) {
            answer = refusal.to_response();
        } catch (const serve::forbidden& refusal) {
            answer = http_error{403, "forbidden", refusal.what()}.to_response();
        }
        if (!answer) {
            stays_open_ = false;
            co_return;
        }
        const bool is_read = parser.is_done();
        stays_open_ = is_read && parser.keep_alive() && !shared_.is_draining && link_.end_reason.empty();
        co_await write_response(*std::move(answer), parser.get());
        if (!is_read) {
            co_await discard_input();
        }
    }

    /// Returns nothing if the connection has been used for another protocol.
    awaitable<std::optional<response>> read_and_serve(request_parser& parser) {
        exchange call;
        const bool is_too_large = co_await read_header(parser, call);
        const auto* found = find_route(call.target.path);
        if (found == nullptr || found->needs_key) {
            identify(call, found);
        }
        auto& turns = call.caller ? call.caller->owner.turns : context_.strangers;
        co_await turns.wait_for_turn();
        if (!call.caller && (found == nullptr || found->needs_key)) {
            throw refusal_of_stranger(found);
        }
        if (found == nullptr) {
            buffer_.shrink_to_fit();
            const bool is_upgrade = parser.is_done() && websocket::is_asked_for(parser.get());
            co_await serve_upgrade(context_, link_, call, parser.get(), is_upgrade);
            co_return std::nullopt;
        }
        if (call.method != found->method && !(call.method == "HEAD" && found->method == "GET")) {
            auto refusal =
                http_error{405, "wrong_method", "this route takes " + std::string{found->method}}.to_response();
            refusal.headers.emplace_back("Allow", found->method == "GET" ? "GET, HEAD" : found->method);
            co_return refusal;
        }
        if (is_too_large) {
            throw body_too_large();
        }
        std::uint64_t uncounted = 0;
        share_of_total held{call.caller ? call.caller->owner.input_bytes : uncounted};
        if (call.caller) {
            co_await read_body(parser, held, *found);
            call.body = std::move(parser.get().body());
            call.max_depth = shared_.config.max_depth;
        }
        co_return co_await respond_while_wanted(*found, call);
    }

    /// Returns whether the body is declared to be over the limit.
    awaitable<bool> read_header(request_parser& parser, exchange& call) {
        const auto timeout = link_.stream.close_after(header_timeout);
        const auto [error, size] = co_await http::async_read_header(link_.stream, buffer_, parser, with_error);
        if (error == http::error::header_limit) {
            throw http_error{431, "header_too_large",
                             "the header is over the limit of " + std::to_string(max_header_bytes) + " bytes"};
        }
        if (error != http::error::body_limit) {
            throw_if_failed(error);
        }
        const auto& header = parser.get();
        call.method = header.method_string();
        call.target = parse_target(header.target());
        for (const auto& field : header) {
            auto name = boost::algorithm::to_lower_copy(std::string{field.name_string()}, std::locale::classic());
            auto& value = call.headers[std::move(name)];
            value.append(value.empty() ? "" : ", ").append(field.value());
        }
        co_return error.failed();
    }

    static void throw_if_failed(error_code error) {
        if (error.category() == make_error_code(http::error::bad_target).category() &&
            error != http::error::partial_message && error != http::error::end_of_stream) {
            throw http_error{400, "invalid_request", "the request is not valid HTTP: " + error.message()};
        }
        if (error) {
            throw boost::system::system_error{error};
        }
    }

    [[nodiscard]] http_error body_too_large() const {
        return {413, "body_too_large",
                "the body is over the limit of " + std::to_string(shared_.config.max_body) + " bytes"};
    }

    /// Sets the caller, if the request has a key.
    void identify(exchange& call, const route* found) {
        call.key = call.target.key.empty() ? bearer_key(call.header("authorization")) : call.target.key;
        call.caller = shared_.keys.find(call.key);
        if (!call.caller) {
            return;
        }
        if (call.caller->owner.connections >= tenant::max_connections) {
            throw http_error{found != nullptr ? found->busy_status : 429, "too_many_connections",
                             "the tenant has " + std::to_string(tenant::max_connections) + " requests in progress"};
        }
        link_.key = call.caller;
        link_.idle_since = never;
        ++link_.key->owner.connections;
    }

    [[nodiscard]] http_error refusal_of_stranger(const route* found) const {
        if (!shared_.keys.is_readable()) {
            return {found != nullptr && found->busy_status == 504 ? 504U : 503U, "keys_unreadable",
                    "the service cannot read its keys"};
        }
        return {401, "unauthorized",
                "send a valid key, as 'Authorization: Bearer KEY' or with /k/KEY before the route"};
    }

    awaitable<void> read_body(request_parser& parser, share_of_total& held, const route& found) {
        auto& owner = link_.key->owner;
        bool must_invite = boost::beast::iequals(parser.get()[http::field::expect], "100-continue");
        parser.eager(true);
        while (!parser.is_done()) {
            held.set(parser.content_length().value_or(parser.get().body().size()));
            if (owner.holds_too_much()) {
                throw http_error{found.busy_status, "queue_full", "the tenant's requests and answers take over 2 GiB"};
            }
            const auto timeout = link_.stream.close_after(stall_timeout);
            if (std::exchange(must_invite, false)) {
                constexpr std::string_view invitation = "HTTP/1.1 100 Continue\r\n\r\n";
                co_await asio::async_write(link_.stream, asio::buffer(invitation), asio::use_awaitable);
            }
            buffer_.reserve(std::min<std::uint64_t>(parser.content_length().value_or(max_read), max_read));
            const auto [error, size] = co_await http::async_read_some(link_.stream, buffer_, parser, with_error);
            if (error == http::error::body_limit) {
                throw body_too_large();
            }
            throw_if_failed(error);
            if (!parser.is_done()) {
                co_await owner.turns.wait_for_turn();
            }
        }
    }

    static awaitable<void> respond_into(response& answer, const route& found, state& shared, exchange& call) {
        answer = co_await respond(found, shared, call);
    }

    /// Abandons the request when its client goes, or the connection is to end.
    awaitable<response> respond_while_wanted(const route& found, exchange& call) {
        response answer;
        const background_task serving{link_.stream.get_executor(), respond_into(answer, found, shared_, call)};
        const auto needs_attention = [&] {
            return serving.done() || (!call.is_abandoned && !link_.end_reason.empty());
        };
        while (!serving.done()) {
            co_await wait_until(serving.changes(), link_.changes, needs_attention,
                                after(std::chrono::milliseconds{500}));
            if (!serving.done() && (!link_.end_reason.empty() || link_.stream.has_hung_up())) {
                call.abandon();
            }
        }
        co_await serving.join();
        co_return answer;
    }

    awaitable<void> write_response(response answer, const http_request& asked) {
        http::response<http::string_body> reply;
        reply.result(answer.status);
        const auto encode = [&] { reply.body() = rpc::to_json(std::exchange(answer.body, {})); };
        co_await work_on(answer.body.size(), encode);
        if (!answer.content_type.empty()) {
            reply.set(http::field::content_type, answer.content_type);
        }
        for (const auto& [name, value] : answer.headers) {
            reply.set(name, value);
        }
        reply.set(http::field::connection, stays_open_ ? "keep-alive" : "close");
        reply.content_length(reply.body().size());
        if (asked.method() == http::verb::head) {
            reply.body().clear();
        }
        std::uint64_t uncounted = 0;
        const share_of_total unread{link_.key ? link_.key->owner.unread_bytes : uncounted, reply.body().size()};
        http::response_serializer<http::string_body> serializer{reply};
        while (!serializer.is_done()) {
            const auto timeout = link_.stream.close_after(stall_timeout);
            co_await http::async_write_some(link_.stream, serializer, asio::use_awaitable);
        }
    }

    /// Closing with unread input would reset the connection, and a client that is still sending would miss the answer.
    awaitable<void> discard_input() {
        link_.stream.shutdown_send();
        const auto timeout = link_.stream.close_after(header_timeout);
        buffer_.clear();
        for (;;) {
            co_await link_.stream.socket().async_read_some(buffer_.prepare(max_read), asio::use_awaitable);
            co_await context_.strangers.wait_for_turn();
        }
    }

    static constexpr std::size_t max_read = 64UL << 10U;

    http_context& context_;
    state& shared_;
    connection& link_;
    boost::beast::flat_buffer buffer_{2 * max_read};
    bool stays_open_ = true;
};

} // namespace

awaitable<void> serve_http_client(http_context& context, connection& link) {
    http_connection client{context, link};
    co_await client.serve();
}

} // namespace cofferdam::service
