#include "connection/multiplexer.hpp"

#include <deque>

namespace cofferdam {

class multiplexer::sandbox_channel final : public channel {
public:
    explicit sandbox_channel(std::shared_ptr<multiplexer> owner)
        : owner_(std::move(owner)), id_(++owner_->last_job_id_) {
        ++owner_->channels_;
    }
    sandbox_channel(const sandbox_channel&) = delete;
    sandbox_channel& operator=(const sandbox_channel&) = delete;

    ~sandbox_channel() override {
        --owner_->channels_;
        if (owner_->active_.erase(id_) > 0) {
            connection().changes().notify();
        }
    }

    [[nodiscard]] const std::string& name() const override { return connection().name(); }
    void flush() override { connection().flush(); }
    void kill() override { connection().kill(); }
    awaitable<container_exit> close() override { return owner_->close(); }
    [[nodiscard]] clock::time_point running_since() const override { return owner_->running_since_; }
    notifier& changes() override { return changes_; }
    [[nodiscard]] bool broken() const override { return owner_->broken_ && inbox_.empty(); }

    void reject(std::string reason) override {
        inbox_.clear();
        connection().reject(std::move(reason));
        owner_->break_channels();
    }

    std::string& outbox() override {
        if (std::exchange(owner_->outgoing_job_id_, id_) != id_) {
            connection().queue(protocol::select{id_});
        }
        if (!std::exchange(used_, true)) {
            owner_->active_.emplace(id_, this);
            owner_->start_reading();
        }
        return connection().outbox();
    }

    std::optional<protocol::frame> next() override {
        if (inbox_.empty()) {
            return std::nullopt;
        }
        current_ = std::move(inbox_.front());
        inbox_.pop_front();
        return protocol::frame{current_.first, current_.second};
    }

    /// The inbox stays small, because the job's coroutine runs between one read of the connection and the next.
    void deliver(const protocol::frame& frame) {
        inbox_.emplace_back(frame.type, frame.payload);
        changes_.notify();
    }

private:
    using stored_frame = std::pair<protocol::frame_type, std::string>;

    [[nodiscard]] guest_connection& connection() const { return *owner_->connection_; }

    std::shared_ptr<multiplexer> owner_;
    std::uint64_t id_;
    bool used_ = false;
    notifier changes_;
    std::deque<stored_frame> inbox_;
    stored_frame current_;
};

multiplexer::multiplexer(executor strand, std::shared_ptr<guest_connection> connection, protocol::become_sandbox limits,
                         std::function<void()> on_news)
    : strand_(std::move(strand)), connection_(std::move(connection)), on_news_(std::move(on_news)) {
    connection_->queue(limits);
    connection_->flush();
}

std::unique_ptr<channel> multiplexer::open_channel() {
    return std::make_unique<sandbox_channel>(shared_from_this());
}

std::shared_ptr<port_connection> multiplexer::connect(std::uint16_t port) {
    auto made = std::make_shared<port_connection>(connection_, next_port_id_++, port);
    ports_.emplace(made->id(), made);
    start_reading();
    return made;
}

void multiplexer::disconnect(port_connection& port) {
    if (const auto entry = ports_.extract(port.id())) {
        port.close();
        stop_reading_if_idle();
        changes_.notify();
    }
}

void multiplexer::fail_ports(error_code error) {
    for (const auto& [id, port] : ports_) {
        port->fail(error);
    }
    changes_.notify();
}

std::uint64_t multiplexer::ask_usage(protocol::ask_usage request) {
    request.number = ++last_usage_request_;
    connection_->queue(request);
    connection_->flush();
    start_reading();
    return request.number;
}

void multiplexer::begin_watch() {
    ++watchers_;
    start_reading();
}

void multiplexer::end_watch() {
    --watchers_;
    stop_reading_if_idle();
}

bool multiplexer::expects_frames() const {
    return !active_.empty() || connection_->has_tunnel() || !ports_.empty() || awaits_usage() || watchers_ > 0;
}

void multiplexer::stop_reading_if_idle() {
    // A read cannot be cancelled, and would keep the context running. The answer ends it.
    if (!broken_ && !expects_frames()) {
        connection_->queue(protocol::frame_type::ping);
        connection_->flush();
    }
}

awaitable<std::chrono::microseconds> multiplexer::ask_cpu_time(clock::time_point deadline) {
    const auto link = open_channel();
    link->queue(protocol::frame_type::ask_activity);
    link->flush();
    std::optional<protocol::frame> frame;
    const auto answered = [&] {
        frame = link->next();
        return frame || link->broken();
    };
    co_await wait_until(link->changes(), answered, deadline);
    const auto answer = frame ? protocol::decode<protocol::activity>(frame->payload) : std::nullopt;
    co_return std::chrono::microseconds{answer ? std::min<std::uint64_t>(answer->cpu_us, INT64_MAX) : 0};
}

void multiplexer::start_reading() {
    if (!broken_ && !std::exchange(reading_, true)) {
        spawn(strand_, read_frames(shared_from_this()), [self = shared_from_this()](const failure& cause) {
            self->connection_->reject(cause.what());
            self->break_channels();
        });
    }
}

awaitable<void> multiplexer::read_frames(std::shared_ptr<multiplexer> self) {
    co_await wait_until(self->connection_->changes(), [&] { return self->route_frames(); });
    self->reading_ = false;
}

bool multiplexer::route_frames() {
    while (!broken_ && expects_frames()) {
        if (const auto frame = connection_->next()) {
            route(*frame);
        } else if (connection_->broken()) {
            break_channels();
        } else {
            return false;
        }
    }
    return true;
}

void multiplexer::route(const protocol::frame& frame) {
    using protocol::frame_type;
    if (frame.type == frame_type::select) {
        incoming_job_id_ = protocol::decode<protocol::select>(frame.payload).value_or(protocol::select{}).job;
        return;
    }
    if (frame.type == frame_type::pong) {
        return;
    }
    if (frame.type == frame_type::usage || protocol::is_port_frame(frame)) {
        if (!(frame.type == frame_type::usage ? take_usage(frame) : route_to_port(frame))) {
            connection_->reject("the guest sent a frame that is malformed or out of order");
        }
        return;
    }
    const auto found = active_.find(incoming_job_id_);
    if (found == active_.end()) {
        // The host abandons a job that has not ended only when it kills the container.
        if (!connection_->killed()) {
            connection_->reject("the guest sent a frame for a command that is not running");
        }
        return;
    }
    found->second->deliver(frame);
    if (frame.type == frame_type::finished || frame.type == frame_type::start_failed ||
        frame.type == frame_type::activity) {
        active_.erase(found);
    }
}

bool multiplexer::route_to_port(const protocol::frame& frame) {
    // A frame for an unknown connection is no fault, because the host may just have closed that connection.
    if (frame.type == protocol::frame_type::tunnel_data) {
        const auto data = protocol::tunnel_data::decode(frame.payload);
        const auto found = data ? ports_.find(data->connection) : ports_.end();
        return data && (found == ports_.end() || found->second->on_data(data->bytes));
    }
    const auto event = protocol::decode<protocol::tunnel_event>(frame.payload);
    const auto found = event ? ports_.find(event->connection) : ports_.end();
    return event && (found == ports_.end() || found->second->on_event(*event));
}

bool multiplexer::take_usage(const protocol::frame& frame) {
    const auto report = protocol::decode<protocol::usage>(frame.payload);
    if (report) {
        usage_ = *report;
        on_news_();
        changes_.notify();
    }
    return report.has_value();
}

void multiplexer::break_channels() {
    broken_ = true;
    fail_ports(errc::sandbox_lost);
    on_news_();
    connection_->changes().notify();
    for (const auto& [id, job_channel] : active_) {
        job_channel->changes().notify();
    }
}

awaitable<container_exit> multiplexer::close() {
    const auto self = shared_from_this();
    break_channels();
    co_return co_await connection_->close();
}

} // namespace cofferdam
