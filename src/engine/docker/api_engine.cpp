// The Engine API on a unix socket: one connection for each container, and no process.

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/docker/attach_stream.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/docker/http_client.hpp"
#include "engine/docker/translation.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>

namespace cofferdam {
namespace {

class docker_api;

class api_container final : public container, public std::enable_shared_from_this<api_container> {
public:
    api_container(const executor& strand, std::string name, std::shared_ptr<docker_api> owner)
        : socket_(strand), name_(std::move(name)), engine_(std::move(owner)), created_(strand) {}

    awaitable<void> start(std::string create_body, clock::time_point deadline);

    [[nodiscard]] const std::string& name() const override { return name_; }

    void read(std::span<char> space, std::function<void(std::size_t)> done) override {
        auto on_read = [this, space, done = std::move(done)](error_code error, std::size_t size) mutable {
            const auto kept = stream_.extract(space.first(size));
            ended_ = error == asio::error::eof;
            if (kept == 0 && !error) {
                read(space, std::move(done));
            } else {
                done(kept);
            }
        };
        if (early_.empty()) {
            socket_.async_read_some(asio::buffer(space.data(), space.size()), std::move(on_read));
        } else {
            const auto size = early_.copy(space.data(), space.size());
            early_.erase(0, size);
            asio::post(socket_.get_executor(), [on_read = std::move(on_read), size]() mutable { on_read({}, size); });
        }
    }

    void write(std::string_view bytes, std::function<void(bool)> done) override {
        asio::async_write(socket_, asio::buffer(bytes),
                          [done = std::move(done)](error_code error, std::size_t) { done(!error); });
    }

    void close_input() override {
        error_code ignored;
        socket_.shutdown(unix_socket::shutdown_send, ignored);
    }

    awaitable<void> kill() override;
    awaitable<container_exit> remove() override;

private:
    static awaitable<void> create(std::shared_ptr<api_container> self, std::string body, clock::time_point deadline);

    unix_socket socket_;
    std::string name_;
    std::shared_ptr<docker_api> engine_;
    attach_stream stream_;
    std::string early_; ///< What came in the same read as the headers.
    std::string refusal_;
    bool ended_ = false;
    bool creating_ = true;
    bool may_yet_appear_ = false; ///< The engine never answered the creation.
    event created_;
};

class docker_api final : public docker_engine {
public:
    using docker_engine::docker_engine;

    awaitable<std::string> ask(unix_socket& socket, http_call call, clock::time_point deadline) {
        call.target.insert(0, prefix_);
        return call_docker(socket, socket_path(), std::move(call), deadline);
    }

    awaitable<std::string> ask(http_call call, clock::time_point deadline) {
        unix_socket socket{strand()};
        co_return co_await ask(socket, std::move(call), deadline);
    }

    /// Whether the engine tells in time that the container has reached `condition`, or is gone.
    /// A wait for "removed" that coincides with the removal is never answered, so give it a short deadline.
    awaitable<bool> await_state(std::string name, const char* condition, clock::time_point deadline) {
        try {
            const auto call = about("POST", name, std::string{"/wait?condition="} + condition);
            const auto answer = co_await ask(call, deadline);
            co_return member(parse_json(answer), "Error").is_null();
        } catch (const std::exception& thrown) {
            co_return contains(thrown.what(), "No such container");
        }
    }

    static http_call about(const char* method, const std::string& name, const std::string& rest) {
        return {method, "/containers/" + name + rest};
    }

    static http_call creation(const std::string& name, std::string body) {
        return {"POST", "/containers/create?name=" + name, std::move(body)};
    }

private:
    [[nodiscard]] std::string socket_path() const {
        constexpr std::string_view scheme = "unix://";
        if (!address().empty() && !address().starts_with(scheme)) {
            throw std::runtime_error{"the docker-api engine speaks only to unix:// addresses; for " + quote(address()) +
                                     " use the docker-cli engine"};
        }
        return address().empty() ? default_docker_socket : address().substr(scheme.size());
    }

    awaitable<std::string> fetch_info(clock::time_point deadline) override {
        unix_socket socket{strand()};
        const http_call version{"GET", "/version"};
        const auto versions = co_await call_docker(socket, socket_path(), version, deadline);
        prefix_ = "/v" + negotiate_version(versions);
        const http_call info{"GET", "/info"};
        co_return co_await ask(info, deadline);
    }

    awaitable<std::shared_ptr<container>> open(container_spec spec, container_identity identity,
                                               clock::time_point deadline) override {
        if (hosts_file_.empty()) {
            // This gives the volume if it exists. If it is empty, the start fails with its name, and it is filled.
            const http_call volume{"POST", "/volumes/create", R"({"Name":")" + guest_volume() + "\"}"};
            const auto answer = co_await ask(volume, deadline);
            hosts_file_ = text_of(member(parse_json(answer), "Mountpoint")) + "/hosts";
        }
        const auto self = std::static_pointer_cast<docker_api>(shared_from_this());
        const auto started = std::make_shared<api_container>(strand(), identity.name, self);
        co_await started->start(docker_create_body(spec, identity, hosts_file_), deadline);
        co_return started;
    }

    awaitable<void> deliver(guest_delivery delivery, container_identity identity, clock::time_point deadline) override {
        const auto create = creation(identity.name, docker_create_body(delivery.spec, identity, {}));
        auto copy = about("PUT", identity.name, "/archive?path=" + std::string{guest_folder});
        copy.content_type = "application/x-tar";
        copy.body = std::move(delivery.archive);
        co_await ask(create, deadline);
        co_await ask(std::move(copy), deadline);
        co_await ask(about("POST", identity.name, "/start"), deadline);
        co_await await_state(identity.name, "not-running", deadline);
    }

    awaitable<std::vector<listed_container>> list(clock::time_point deadline) override {
        // The filter is {"label":["NAME"]}.
        const http_call call{"GET", "/containers/json?all=1&filters=%7B%22label%22%3A%5B%22" +
                                        std::string{owner_label} + "%22%5D%7D"};
        const auto answer = co_await ask(call, deadline);
        const auto rows = parse_json(answer);
        std::vector<listed_container> all;
        for (const auto& row : items(rows)) {
            const auto& labels = member(row, "Labels");
            all.push_back({{text_of(member(row, "Id")), text_of(member(labels, owner_label)),
                            text_of(member(labels, created_label))},
                           text_of(member(row, "State"))});
        }
        co_return all;
    }

    awaitable<std::string> inspect_network(std::string name, clock::time_point deadline) override {
        return ask({"GET", "/networks/" + name}, deadline);
    }

    awaitable<void> add_internal_network(std::string name, clock::time_point deadline) override {
        const http_call call{"POST", "/networks/create",
                             R"({"Driver":"bridge","Internal":true,"CheckDuplicate":true,"Name":")" + name + "\"}"};
        co_await ask(call, deadline);
    }

    awaitable<void> send_kill(std::string name, clock::time_point deadline) override {
        co_await ask(about("POST", name, "/kill"), deadline);
    }

    awaitable<void> force_removal(std::string name, clock::time_point deadline) override {
        co_await ask(about("DELETE", name, "?force=1&v=1"), deadline);
    }

    std::string prefix_; ///< The negotiated version. Every use of the engine follows a probe.
    std::string hosts_file_;
};

awaitable<void> api_container::create(std::shared_ptr<api_container> self, std::string body,
                                      clock::time_point deadline) {
    // Longer than the start may take: hanging up would not stop the creation, and the removal has to come after it.
    const auto patience = deadline + (self->engine_->stop_deadline() - clock::now());
    try {
        co_await self->engine_->ask(docker_api::creation(self->name_, std::move(body)), patience);
    } catch (const std::exception& thrown) {
        self->refusal_ = thrown.what();
        self->may_yet_appear_ = clock::now() >= patience;
    }
    self->creating_ = false;
    self->created_.notify();
}

awaitable<void> api_container::start(std::string create_body, clock::time_point deadline) {
    spawn(socket_.get_executor(), create(shared_from_this(), std::move(create_body), deadline));
    while (creating_ && clock::now() < deadline) {
        co_await created_.wait(deadline);
    }
    if (creating_ || !refusal_.empty()) {
        co_return;
    }
    auto attach = docker_api::about("POST", name_, "/attach?stream=1&stdin=1&stdout=1&stderr=1");
    attach.upgrade = true;
    try {
        early_ = co_await engine_->ask(socket_, std::move(attach), deadline);
        co_await engine_->ask(docker_api::about("POST", name_, "/start"), deadline);
    } catch (const std::exception& thrown) {
        refusal_ = thrown.what();
        error_code ignored;
        socket_.close(ignored);
    }
}

awaitable<void> api_container::kill() {
    return engine_->kill(name_);
}

awaitable<container_exit> api_container::remove() {
    error_code ignored;
    socket_.close(ignored);
    while (creating_) {
        co_await created_.wait();
    }
    const auto words = refusal_.empty() ? one_line(stream_.errors()) : refusal_;
    if (ended_) {
        const bool gone = co_await engine_->await_state(name_, "removed", after(std::chrono::seconds{2}));
        if (gone) {
            co_return container_exit{true, words};
        }
    }
    const auto removal = co_await engine_->remove(name_);
    co_return container_exit{removal.gone && !may_yet_appear_, words.empty() ? removal.message : words};
}

} // namespace

std::shared_ptr<engine> make_docker_api_engine(const executor& strand, const options& settings) {
    return std::make_shared<docker_api>(strand, settings);
}

} // namespace cofferdam
