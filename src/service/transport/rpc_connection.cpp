#include "service/transport/rpc_connection.hpp"

#include "base/background.hpp"
#include "rpc/output_queue.hpp"
#include "serve/server.hpp"
#include "service/client_session.hpp"
#include "service/transport/websocket.hpp"

namespace cofferdam::service {
namespace {

/// Beyond this, no more of the client's calls are read.
constexpr std::size_t backed_up_bytes = 16UL << 20U;
/// How long a client that has been told of a drain may still send a call.
constexpr std::chrono::seconds time_to_move{2};

class rpc_connection {
public:
    rpc_connection(state& shared, connection& link, std::string secret)
        : link_(link), owner_(link.key->owner), socket_(link.stream), session_(shared, link.key, std::move(secret)),
          server_(session_, remote_methods(), [this](rpc::message whole) { send(std::move(whole)); }),
          splitter_(session_.config.max_line, session_.config.max_call_bytes) {
        session_.calls = &server_.calls;
        // The calls of a batch would share one turn and one message's parts, and their answers would wait uncounted.
        server_.max_batch = 0;
        server_.calls.on_change = [this] {
            update_totals();
            last_busy_ = clock::now();
            session_.changes.notify();
        };
    }

    awaitable<void> serve(const http_request& upgrade) {
        co_await socket_.accept(upgrade);
        const background_task reader{link_.stream.get_executor(), read_calls()};
        try {
            co_await write_answers();
        } catch (const std::exception&) {
            link_.stream.close();
        }
        stop();
        const auto reason = link_.end_reason.empty() ? "the service is stopping" : link_.end_reason;
        co_await socket_.finish(websocket::close_code::going_away, reason);
        co_await wait_until(reader.changes(), [&] { return reader.done(); });
        // A write ends only with its command, and a sandbox may open just as its call is cancelled.
        co_await session_.end_own_work();
        co_await wait_until(session_.changes, [this] { return server_.calls.size() == 0; });
        co_await session_.end_own_work();
    }

private:
    void stop() {
        if (!std::exchange(has_stopped_, true)) {
            output_ = {};
            update_totals();
            server_.calls.cancel_all();
            session_.changes.notify();
        }
    }

    void send(rpc::message whole) {
        if (!has_stopped_ && link_.end_reason.empty()) {
            whole.in_parts = whole.in_parts && type_ == websocket::kind::binary;
            output_.push(std::move(whole));
            update_totals();
            session_.changes.notify();
        }
    }

    void update_totals() {
        const auto input = splitter_.size() + server_.calls.bytes();
        calls_.set(server_.calls.size());
        input_bytes_.set(input);
        unread_bytes_.set(output_.full_size());
        if (owner_.holds_too_much() && input + output_.full_size() > 256UL << 10U) {
            link_.end("the tenant's calls and unread answers take more than 2 GiB");
        }
    }

    awaitable<void> read_calls() {
        try {
            while (!has_stopped_) {
                const auto piece = co_await socket_.read();
                type_ = type_.value_or(piece.type);
                co_await owner_.turns.wait_for_turn();
                auto lines = split(piece);
                update_totals();
                for (bool has_turn = true; auto& line : lines) {
                    if (!std::exchange(has_turn, false)) {
                        co_await owner_.turns.wait_for_turn();
                    }
                    co_await receive(std::move(line));
                }
            }
        } catch (const std::exception&) {
            stop();
        }
    }

    /// A text message is one line, however it is laid out.
    std::vector<rpc::input_line> split(const websocket::piece& piece) {
        const bool is_text = piece.type == websocket::kind::text;
        if (is_text) {
            std::ranges::replace(piece.bytes, '\n', ' ');
        }
        std::string_view bytes{piece.bytes.data(), piece.bytes.size()};
        std::string last_piece;
        if (is_text && piece.ends_message) {
            bytes = last_piece = std::string{bytes} + '\n';
        }
        return bytes.empty() ? std::vector<rpc::input_line>{} : splitter_.feed(bytes);
    }

    awaitable<void> receive(rpc::input_line line) {
        last_busy_ = never;
        std::function<void()> act;
        const auto parse = [&] { act = server_.parse(std::move(line), session_.service.config.max_depth); };
        co_await work_on(line.text.size(), parse);
        co_await wait_until(session_.changes, [this] { return has_stopped_ || output_.size() < backed_up_bytes; });
        if (!has_stopped_ && link_.end_reason.empty()) {
            act();
            update_totals();
        }
        last_busy_ = clock::now();
    }

    [[nodiscard]] bool has_moved_on() {
        return told_at_ != never && server_.calls.size() == 0 && splitter_.size() == 0 &&
               !session_.has_live_handles() && output_.empty() &&
               clock::now() - time_to_move >= std::max(told_at_, last_busy_);
    }

    awaitable<void> write_answers() {
        const auto must_end = [this] { return has_stopped_ || !link_.end_reason.empty() || has_moved_on(); };
        const auto must_tell = [this] { return session_.service.is_draining && told_at_ == never; };
        const auto has_work = [&] { return must_end() || must_tell() || !output_.empty(); };
        bool owes_notice = false;
        while (!must_end()) {
            if (must_tell()) {
                told_at_ = clock::now();
                owes_notice = true;
            }
            // Only the client's first message tells which kind it reads.
            if (type_ && std::exchange(owes_notice, false)) {
                send(rpc::request_text({}, "draining", {}));
            }
            if (output_.empty()) {
                const auto look_again = told_at_ == never ? never : after(std::chrono::milliseconds{100});
                co_await wait_until(session_.changes, link_.changes, has_work, look_again);
            } else {
                co_await write_next();
            }
        }
    }

    awaitable<void> write_next() {
        auto next = output_.take();
        if (next.write) {
            const auto encode = [&] { std::exchange(next.write, nullptr)([&](auto piece) { next.bytes += piece; }); };
            co_await offload(encode, effort::bulk);
        }
        if (type_ == websocket::kind::binary) {
            co_await socket_.write(next.bytes, websocket::kind::binary);
        }
        for (std::string_view rest = next.bytes; type_ == websocket::kind::text && !rest.empty();) {
            const auto line = rest.substr(0, rest.find('\n'));
            rest.remove_prefix(line.size() + 1);
            co_await socket_.write(line, websocket::kind::text);
        }
        update_totals();
        session_.changes.notify();
    }

    connection& link_;
    tenant& owner_;
    websocket socket_;
    client_session session_;
    serve::server server_;
    rpc::transfer_splitter splitter_;
    rpc::output_queue output_;
    share_of_total calls_{owner_.calls};
    share_of_total input_bytes_{owner_.input_bytes};
    share_of_total unread_bytes_{owner_.unread_bytes};
    std::optional<websocket::kind> type_; ///< That of the client's first message.
    clock::time_point last_busy_;
    clock::time_point told_at_ = never; ///< When the drain was noticed.
    bool has_stopped_ = false;
};

} // namespace

awaitable<void> serve_rpc_client(state& shared, connection& link, const http_request& upgrade, std::string secret) {
    rpc_connection client{shared, link, std::move(secret)};
    co_await client.serve(upgrade);
}

} // namespace cofferdam::service
