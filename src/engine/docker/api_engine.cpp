// The engine that uses Docker's API on a Unix socket. It needs one connection for each container, and no process.

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/docker/attach_stream.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/docker/errors.hpp"
#include "engine/docker/http_client.hpp"
#include "engine/docker/translation.hpp"
#include "engine/image_name.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <boost/json/serialize.hpp>

namespace cofferdam {
namespace {

class docker_api_engine;

/// A container whose stream is an attach connection to the API.
class api_container final : public container, public std::enable_shared_from_this<api_container> {
public:
    api_container(const executor& strand, std::string name, std::shared_ptr<docker_api_engine> owner)
        : socket_(strand), name_(std::move(name)), engine_(std::move(owner)) {}

    /// Creates the container, attaches to it and starts it. A failure shows as the end of the stream.
    awaitable<void> start(std::string create_body, clock::time_point deadline);

    [[nodiscard]] const std::string& name() const override { return name_; }

    void read(std::span<char> buffer, std::function<void(std::size_t)> done) override {
        auto on_read = [this, buffer, done = std::move(done)](error_code error, std::size_t size) mutable {
            const auto output_size = stream_.extract(buffer.first(size));
            ended_ = error == asio::error::eof;
            if (output_size == 0 && !error) {
                read(buffer, std::move(done));
            } else {
                done(output_size);
            }
        };
        if (unread_.empty()) {
            socket_.async_read_some(asio::buffer(buffer.data(), buffer.size()), std::move(on_read));
        } else {
            const auto size = unread_.copy(buffer.data(), buffer.size());
            unread_.erase(0, size);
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
    awaitable<std::string> image_id(clock::time_point deadline) override;

private:
    static awaitable<void> create(std::shared_ptr<api_container> self, std::string body, clock::time_point deadline);

    unix_socket socket_;
    std::string name_;
    std::shared_ptr<docker_api_engine> engine_;
    attach_stream stream_;
    std::string unread_;  ///< The bytes of the stream that came in the same read as the HTTP headers.
    std::string refusal_; ///< The engine's message, if the start has failed.
    bool ended_ = false;
    background_task creation_;
    bool may_yet_appear_ = false; ///< Whether the engine never answered the request to create the container.
};

/// Makes each request on a new connection to the API.
class docker_api_engine final : public docker_engine {
public:
    using docker_engine::docker_engine;

    awaitable<std::string> send(unix_socket& socket, http_call call, clock::time_point deadline) {
        call.target.insert(0, version_prefix_);
        return call_docker(socket, socket_path(), std::move(call), deadline);
    }

    awaitable<std::string> send(http_call call, clock::time_point deadline) {
        unix_socket socket{strand()};
        co_return co_await send(socket, std::move(call), deadline);
    }

    /// Returns whether the engine reports in time that the container has reached `state`, or is gone. Never throws.
    awaitable<bool> await_state(std::string name, const char* state, clock::time_point deadline) {
        try {
            const auto call = container_call("POST", name, std::string{"/wait?condition="} + state);
            const auto answer = co_await send(call, deadline);
            co_return member(parse_json(answer), "Error").is_null();
        } catch (const std::exception& thrown) {
            co_return classify_docker_error(thrown, docker_error::container_missing) == docker_error::container_missing;
        }
    }

    /// Returns whether the engine removes the container by itself within 2 s. It never answers a wait that coincides
    /// with the removal, so the wait is repeated.
    awaitable<bool> await_removal(std::string name) {
        for (std::chrono::milliseconds limit{200}; limit.count() <= 800; limit += std::chrono::milliseconds{200}) {
            const bool gone = co_await await_state(name, "removed", after(limit));
            if (gone) {
                co_return true;
            }
        }
        co_return false;
    }

    static http_call container_call(const char* method, const std::string& name, const std::string& suffix) {
        return {method, "/containers/" + name + suffix};
    }

    static http_call create_call(const std::string& name, std::string body) {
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

    /// Returns the query parameter that selects what has the label `name`, which is filters={"label":["NAME"]}.
    static std::string label_filter(std::string_view name) {
        return "filters=%7B%22label%22%3A%5B%22" + std::string{name} + "%22%5D%7D";
    }

    // The address is always given, because this engine does not follow the client's context.
    [[nodiscard]] std::vector<std::string> client_command() const override {
        return {client_program(), "--host=unix://" + socket_path()};
    }

    awaitable<std::string> fetch_info(clock::time_point deadline) override {
        unix_socket socket{strand()};
        const http_call version{"GET", "/version"};
        const auto versions = co_await call_docker(socket, socket_path(), version, deadline);
        version_prefix_ = "/v" + negotiate_version(versions);
        const http_call info{"GET", "/info"};
        co_return co_await send(info, deadline);
    }

    awaitable<std::shared_ptr<container>> run_container(container_spec spec, container_identity identity,
                                                        clock::time_point deadline) override {
        const auto self = std::static_pointer_cast<docker_api_engine>(shared_from_this());
        const auto started = std::make_shared<api_container>(strand(), identity.name, self);
        co_await started->start(docker_create_body(spec, identity, dialect()), deadline);
        co_return started;
    }

    awaitable<void> create_container(container_spec spec, container_identity identity,
                                     clock::time_point deadline) override {
        const auto create = create_call(identity.name, docker_create_body(spec, identity, dialect()));
        co_await send(create, deadline);
    }

    awaitable<void> run_to_end(std::string name, clock::time_point deadline) override {
        co_await send(container_call("POST", name, "/start"), deadline);
        co_await await_state(name, "not-running", deadline);
    }

    awaitable<void> copy_into(std::string name, std::string folder, std::string archive,
                              clock::time_point deadline) override {
        auto copy = container_call("PUT", name, "/archive?path=" + folder);
        copy.content_type = "application/x-tar";
        copy.body = std::move(archive);
        co_await send(std::move(copy), deadline);
    }

    awaitable<std::vector<listed_container>> list_containers(clock::time_point deadline) override {
        const http_call call{"GET", "/containers/json?all=1&" + label_filter(owner_label)};
        const auto answer = co_await send(call, deadline);
        const auto rows = parse_json(answer);
        std::vector<listed_container> containers;
        for (const auto& row : items(rows)) {
            const auto& labels = member(row, "Labels");
            containers.push_back({{text_of(member(row, "Id")), text_of(member(labels, owner_label)),
                                   text_of(member(labels, created_label))},
                                  text_of(member(row, "State"))});
        }
        co_return containers;
    }

    awaitable<std::string> inspect(std::string kind, std::string name, clock::time_point deadline) override {
        return send({"GET", '/' + kind + "s/" + name + (kind == "network" ? "" : "/json")}, deadline);
    }

    awaitable<void> add_internal_network(std::string name, std::string peers_value,
                                         clock::time_point deadline) override {
        boost::json::object body{{"Driver", "bridge"}, {"Internal", true}, {"CheckDuplicate", true}, {"Name", name}};
        body["Options"].emplace_object()[peers_option] = peers_value;
        const http_call call{"POST", "/networks/create", boost::json::serialize(body)};
        co_await send(call, deadline);
    }

    awaitable<void> send_memory_limit(std::string name, std::string memory, clock::time_point deadline) override {
        auto call = container_call("POST", name, "/update");
        call.body = R"({"Memory":)" + memory + R"(,"MemorySwap":)" + memory + '}';
        co_await send(call, deadline);
    }

    awaitable<void> send_kill(std::string name, clock::time_point deadline) override {
        co_await send(container_call("POST", name, "/kill"), deadline);
    }

    awaitable<void> force_removal(std::string name, clock::time_point deadline) override {
        co_await send(container_call("DELETE", name, "?force=1&v=1"), deadline);
    }

    awaitable<std::string> commit(snapshot_plan plan, clock::time_point deadline) override {
        // A valid image name has no character that a query would have to escape.
        const auto& name = plan.origin.name;
        const std::string repository{repository_of(name)};
        const auto naming = name.empty() ? "" : "&repo=" + repository + "&tag=" + name.substr(repository.size() + 1);
        const http_call call{
            "POST", "/commit?pause=1&container=" + plan.container_name + naming + "&comment=" + snapshot_comment(plan),
            docker_commit_body(plan)};
        const auto answer = co_await send(call, deadline);
        co_return text_of(member(parse_json(answer), "Id"));
    }

    awaitable<std::vector<std::string>> list_labelled_images(std::string label, clock::time_point deadline) override {
        const http_call call{"GET", "/images/json?all=1&" + label_filter(label)};
        const auto answer = co_await send(call, deadline);
        const auto rows = parse_json(answer);
        std::vector<std::string> ids;
        for (const auto& row : items(rows)) {
            ids.push_back(text_of(member(row, "Id")));
        }
        co_return ids;
    }

    awaitable<void> delete_image(std::string id, clock::time_point deadline) override {
        const http_call call{"DELETE", "/images/" + id + "?noprune=1"};
        co_await send(call, deadline);
    }

    std::string version_prefix_; ///< The negotiated API version, as a path. The probe sets it before any other use.
};

awaitable<void> api_container::create(std::shared_ptr<api_container> self, std::string body,
                                      clock::time_point deadline) {
    // This waits beyond the start's deadline. Hanging up would not stop the creation, and the removal must follow it.
    const auto creation_deadline = deadline + (after(self->engine_->stop_timeout()) - clock::now());
    try {
        auto call = docker_api_engine::create_call(self->name_, std::move(body));
        const auto answer = co_await self->engine_->send(std::move(call), creation_deadline);
        const auto created = parse_json(answer);
        for (const auto& warning : items(member(created, "Warnings"))) {
            self->add_warnings(find_creation_warnings(text_of(warning)));
        }
    } catch (const std::exception& thrown) {
        self->refusal_ = thrown.what();
        self->may_yet_appear_ = clock::now() >= creation_deadline;
    }
}

awaitable<void> api_container::start(std::string create_body, clock::time_point deadline) {
    creation_ = background_task{socket_.get_executor(), create(shared_from_this(), std::move(create_body), deadline)};
    const bool answered = co_await wait_until(creation_.changes(), [this] { return creation_.done(); }, deadline);
    if (!answered || !refusal_.empty()) {
        co_return;
    }
    auto attach = docker_api_engine::container_call("POST", name_, "/attach?stream=1&stdin=1&stdout=1&stderr=1");
    attach.upgrade = true;
    try {
        unread_ = co_await engine_->send(socket_, std::move(attach), deadline);
        co_await engine_->send(docker_api_engine::container_call("POST", name_, "/start"), deadline);
    } catch (const std::exception& thrown) {
        refusal_ = thrown.what();
        error_code ignored;
        socket_.close(ignored);
    }
}

awaitable<void> api_container::kill() {
    return engine_->kill(name_);
}

awaitable<std::string> api_container::image_id(clock::time_point deadline) {
    return engine_->image_id_of(name_, deadline);
}

awaitable<container_exit> api_container::remove() {
    error_code ignored;
    socket_.close(ignored);
    co_await wait_until(creation_.changes(), [this] { return creation_.done(); });
    const auto message = refusal_.empty() ? one_line(stream_.errors()) : refusal_;
    if (ended_) {
        const bool gone = co_await engine_->await_removal(name_);
        if (gone) {
            co_return container_exit{true, message};
        }
    }
    const auto removal = co_await engine_->remove(name_);
    co_return container_exit{removal.gone && !may_yet_appear_, message.empty() ? removal.message : message};
}

} // namespace

std::shared_ptr<engine> make_docker_api_engine(const executor& strand, const options& config) {
    return std::make_shared<docker_api_engine>(strand, config);
}

} // namespace cofferdam
