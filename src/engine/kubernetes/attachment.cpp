// The subprotocol v5.channel.k8s.io. The first byte of each binary message is the number of a stream, and the rest is
// that stream's data. The API server's last message is a Status object, on a stream of its own.

#include "engine/kubernetes/attachment.hpp"

#include "base/background.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/kubernetes/manifest.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/websocket/stream.hpp>

#include <array>
#include <cstring>
#include <list>

namespace cofferdam {
namespace {

namespace websocket = boost::beast::websocket;

constexpr const char* attach_subprotocol = "v5.channel.k8s.io";

constexpr std::string_view attach_stdin_prefix{"\0", 1};
constexpr std::string_view attach_close_stdin{"\xff\0", 2};
constexpr char attach_stdout = 1;
constexpr char attach_stderr = 2;
constexpr char attach_status = 3;

/// The API server holds each message in memory as a whole.
constexpr std::size_t max_attach_message_bytes = 64UL << 10U;
constexpr std::size_t max_attach_text_bytes = 4096;

/// Load balancers close a connection that is idle for as little as a minute, and the API server does after four hours.
constexpr std::chrono::seconds attach_heartbeat_period{20};

class websocket_attachment final : public attachment, public std::enable_shared_from_this<websocket_attachment> {
public:
    explicit websocket_attachment(const executor& strand) : connection_(strand), stream_(connection_.socket) {
        stream_.binary(true);
        // The API server takes each frame for a message.
        stream_.auto_fragment(false);
        stream_.write_buffer_bytes(16UL << 10U);
        stream_.set_option(websocket::stream_base::decorator([](websocket::request_type& request) {
            request.set(boost::beast::http::field::sec_websocket_protocol, attach_subprotocol);
        }));
    }

    /// Never throws.
    awaitable<void> connect(api_client& api, std::string pod, clock::time_point deadline) {
        try {
            co_await handshake(api, std::move(pod), deadline);
            began_ = open_ = true;
            schedule_heartbeat();
        } catch (const std::exception& thrown) {
            end(thrown.what());
        }
    }

    void read(std::span<char> buffer, std::function<void(std::size_t)> done) override {
        if (!open_) {
            asio::post(stream_.get_executor(), [done = std::move(done)] { done(0); });
            return;
        }
        stream_.async_read_some(
            asio::buffer(buffer.data(), buffer.size()),
            [self = shared_from_this(), buffer, done = std::move(done)](error_code error, std::size_t size) mutable {
                const auto output_size = self->extract_output(buffer.first(size));
                if (error) {
                    self->end("the connection to the API server has ended: " + error.message());
                }
                output_size == 0 && !error ? self->read(buffer, std::move(done)) : done(output_size);
            });
    }

    void write(std::string_view bytes, std::function<void(bool)> done) override {
        send({attach_stdin_prefix, bytes, std::move(done)});
    }

    void close_input() override {
        send({attach_close_stdin, {}, [](bool) {}});
        input_closed_ = true;
    }

    void close() override { end("the connection was closed"); }

    [[nodiscard]] std::string fault() const override {
        const auto status = parse_json(status_);
        if (member(status, "status") == "Success") {
            return {};
        }
        const auto message = one_line(text_of(member(status, "message")));
        return message.empty() ? end_reason_ : message;
    }

    [[nodiscard]] bool has_certainly_failed() const override {
        return !began_ || member(parse_json(status_), "status") == "Failure";
    }

    [[nodiscard]] const std::string& errors() const override { return errors_; }

private:
    /// Data that waits to be sent, in as many messages as it takes. Each of those begins with `prefix`.
    struct outgoing {
        std::string_view prefix;
        std::string_view data;
        std::function<void(bool)> done;
    };

    awaitable<void> handshake(api_client& api, std::string pod, clock::time_point deadline) {
        const auto target = api.pods_path(pod) + "/attach?stdin=true&stdout=true&stderr=true&container=" +
                            std::string{sandbox_container_name};
        co_await api.connect(connection_, deadline);
        const socket_deadline timeout{connection_.socket, deadline};
        websocket::response_type response;
        error_code error;
        co_await stream_.async_handshake(response, "localhost", target,
                                         asio::redirect_error(asio::use_awaitable, error));
        if (error && response.result_int() >= 400) {
            throw kubernetes_api_error::from_answer(response.result_int(), response.body());
        }
        timeout.throw_if_failed(error, "the API server");
        if (response[boost::beast::http::field::sec_websocket_protocol] != attach_subprotocol) {
            throw std::runtime_error{std::string{"the API server does not speak "} + attach_subprotocol};
        }
    }

    /// Takes a part of one message. Moves what is for stdout to the front of `bytes`, and returns its size.
    std::size_t extract_output(std::span<char> bytes) {
        std::string_view data{bytes.data(), bytes.size()};
        if (!channel_ && !data.empty()) {
            channel_ = data.front();
            data.remove_prefix(1);
        }
        const auto channel = channel_;
        if (stream_.is_message_done()) {
            channel_.reset();
        }
        if (channel == attach_stdout) {
            std::memmove(bytes.data(), data.data(), data.size());
            return data.size();
        }
        if (channel == attach_stderr || channel == attach_status) {
            auto& text = channel == attach_stderr ? errors_ : status_;
            text += data.substr(0, max_attach_text_bytes - text.size());
        }
        return 0;
    }

    void send(outgoing next) {
        if (!open_ || input_closed_) {
            asio::post(stream_.get_executor(), [done = std::move(next.done)] { done(false); });
            return;
        }
        outbox_.push_back(std::move(next));
        if (outbox_.size() == 1) {
            send_first();
        }
    }

    void send_first() {
        auto& first = outbox_.front();
        const auto piece = first.data.substr(0, max_attach_message_bytes);
        first.data.remove_prefix(piece.size());
        const std::array<asio::const_buffer, 2> message{asio::buffer(first.prefix), asio::buffer(piece)};
        stream_.async_write(message,
                            [self = shared_from_this()](error_code error, std::size_t) { self->sent(!error); });
    }

    void sent(bool succeeded) {
        std::function<void(bool)> done;
        if (!succeeded || outbox_.front().data.empty()) {
            done = std::move(outbox_.front().done);
            outbox_.pop_front();
        }
        if (!outbox_.empty()) {
            send_first();
        }
        if (done) {
            done(succeeded);
        }
    }

    /// The heartbeat is an empty message, which the API server ignores. A ping would get an answer, and nothing reads
    /// the stream of an idle pod.
    void schedule_heartbeat() {
        post_later(stream_.get_executor(), attach_heartbeat_period, [weak = weak_from_this()] {
            if (const auto self = weak.lock(); self && self->open_) {
                if (self->outbox_.empty()) {
                    self->send({{}, {}, [](bool) {}});
                }
                self->schedule_heartbeat();
            }
        });
    }

    void end(std::string reason) {
        if (end_reason_.empty()) {
            end_reason_ = std::move(reason);
        }
        open_ = false;
        error_code ignored;
        connection_.socket.close(ignored);
        connection_.proxy.reset();
    }

    api_connection connection_;
    websocket::stream<unix_socket&, false> stream_;
    std::list<outgoing> outbox_;  ///< The first element is being sent.
    std::optional<char> channel_; ///< The stream of the message that is being read.
    std::string errors_;
    std::string status_;
    std::string end_reason_;
    bool began_ = false;
    bool open_ = false;
    bool input_closed_ = false;
};

} // namespace

awaitable<std::shared_ptr<attachment>> attachment::open(api_client& api, std::string pod, clock::time_point deadline) {
    const auto opened = std::make_shared<websocket_attachment>(api.strand());
    co_await opened->connect(api, std::move(pod), deadline);
    co_return opened;
}

} // namespace cofferdam
