// The default engine: one `docker run` process for each container.

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/docker/translation.hpp"
#include "engine/piped_container.hpp"

#include <csignal>
#include <sstream>

namespace cofferdam {
namespace {

class cli_container final : public piped_container {
public:
    cli_container(const executor& strand, const program& client, std::string name, std::shared_ptr<docker_engine> owner)
        : piped_container(strand, client, std::move(name)), engine_(std::move(owner)) {}

    // Signalling the client would not stop the container.
    awaitable<void> kill() override { return engine_->kill(name()); }

    awaitable<container_exit> remove() override {
        // A client whose stream has ended is on its way out.
        const auto exit = co_await process().finish(after(std::chrono::seconds{2}), false);
        auto words = one_line(exit.errors);
        // With --rm, it succeeds only after the removal.
        if (exit.succeeded) {
            co_return container_exit{true, words};
        }
        const auto removal = co_await engine_->remove(name());
        co_return container_exit{
            .gone = removal.gone, .message = words.empty() ? removal.message : words, .may_reappear = exit.timed_out};
    }

private:
    std::shared_ptr<docker_engine> engine_;
};

class docker_cli final : public docker_engine {
public:
    docker_cli(const executor& strand, const options& settings)
        : docker_engine(strand, settings), prefix_{settings.docker_program} {
        if (!settings.docker_host.empty()) {
            prefix_.push_back("--host=" + settings.docker_host);
        }
    }

private:
    [[nodiscard]] program client(const std::vector<std::string>& words,
                                 const std::vector<std::string>& more = {}) const {
        program call;
        call.argv = prefix_;
        call.argv.insert(call.argv.end(), words.begin(), words.end());
        call.argv.insert(call.argv.end(), more.begin(), more.end());
        return call;
    }

    awaitable<std::string> fetch_info(clock::time_point deadline) override {
        const auto describe = client({"info", "--format={{json .}}"});
        auto info = co_await ask_program(describe, deadline);
        // A context can lead to another machine, with DOCKER_HOST unset.
        if (const auto context = text_of(member(member(parse_json(info), "ClientInfo"), "Context"));
            !context.empty() && context != "default") {
            const auto locate = client({"context", "inspect", "--format={{.Endpoints.docker.Host}}", "--", context});
            const auto endpoint = co_await ask_program(locate, deadline);
            set_address(one_line(endpoint));
        }
        co_return info;
    }

    awaitable<std::shared_ptr<container>> open(container_spec spec, container_identity identity,
                                               clock::time_point /*deadline*/) override {
        const auto call =
            client({"run", "--interactive", "--sig-proxy=false"}, docker_arguments(spec, identity, dialect()));
        co_return std::make_shared<cli_container>(strand(), call, identity.name, shared_from_this());
    }

    awaitable<void> deliver(guest_delivery delivery, container_identity identity, clock::time_point deadline) override {
        const auto create = client({"create"}, docker_arguments(delivery.spec, identity, dialect()));
        const auto copy = client({"cp", "-", identity.name + ':' + std::string{guest_folder}});
        const auto start = client({"start", "--attach", identity.name});
        co_await ask_program(create, deadline);
        co_await ask_program(copy, deadline, std::move(delivery.archive));
        co_await ask_program(start, deadline);
    }

    awaitable<std::vector<listed_container>> list(clock::time_point deadline) override {
        const auto label = [this](std::string_view key) {
            return (dialect() == client_dialect::podman ? "{{json (index .Labels \"" : "{{json (.Label \"") +
                   std::string{key} + "\")}}";
        };
        const auto call =
            client({"ps", "--all", "--no-trunc", "--filter=label=" + std::string{owner_label},
                    "--format=[{{json .ID}}," + label(owner_label) + ',' + label(created_label) + ",{{json .State}}]"});
        auto answer = co_await ask_program(call, deadline);
        std::istringstream lines{std::move(answer)};
        std::vector<listed_container> all;
        for (std::string line; std::getline(lines, line);) {
            const auto parsed = parse_json(line);
            if (const auto row = items(parsed); row.size() == 4) {
                all.push_back({{text_of(row[0]), text_of(row[1]), text_of(row[2])}, text_of(row[3])});
            }
        }
        co_return all;
    }

    awaitable<std::string> inspect_network(std::string name, clock::time_point deadline) override {
        return ask_program(client({"network", "inspect", "--format={{json .}}", name}), deadline);
    }

    awaitable<void> add_internal_network(std::string name, clock::time_point deadline) override {
        const auto call = client({"network", "create", "--driver=bridge", "--internal", name});
        co_await ask_program(call, deadline);
    }

    awaitable<void> send_kill(std::string name, clock::time_point deadline) override {
        const auto call = client({"kill", name});
        co_await ask_program(call, deadline);
    }

    awaitable<void> force_removal(std::string name, clock::time_point deadline) override {
        const auto call = client({"rm", "--force", "--volumes", name});
        co_await ask_program(call, deadline);
    }

    std::vector<std::string> prefix_;
};

} // namespace

std::shared_ptr<engine> make_docker_cli_engine(const executor& strand, const options& settings) {
    return std::make_shared<docker_cli>(strand, settings);
}

} // namespace cofferdam
