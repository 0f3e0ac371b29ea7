// The default engine, which spawns the `docker` client.

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/docker/errors.hpp"
#include "engine/docker/translation.hpp"
#include "engine/piped_container.hpp"

#include <boost/json/serialize.hpp>

#include <sstream>

namespace cofferdam {
namespace {

/// A container whose stream is that of its own `docker run` process.
class cli_container final : public piped_container {
public:
    cli_container(const executor& strand, const program& client, std::string name, std::shared_ptr<docker_engine> owner)
        : piped_container(strand, client, std::move(name)), engine_(std::move(owner)) {}

    // Signalling the client would not stop the container.
    awaitable<void> kill() override { return engine_->kill(name()); }

    awaitable<container_exit> remove() override {
        // A client whose stream has ended is about to exit.
        const auto exit = co_await process().finish(after(std::chrono::seconds{2}), false);
        auto message = one_line(exit.errors);
        // With --rm, the client succeeds only after it has seen the container removed.
        if (exit.succeeded) {
            co_return container_exit{true, message};
        }
        const auto removal = co_await engine_->remove(name());
        co_return container_exit{.gone = removal.gone,
                                 .message = message.empty() ? removal.message : message,
                                 .may_reappear = exit.timed_out};
    }

    awaitable<std::string> image_id(clock::time_point deadline) override {
        return engine_->image_id_of(name(), deadline);
    }

    // The client prints its warnings before it starts the container.
    std::vector<run_warning> take_warnings(const protocol::hello& hello) override {
        add_warnings(find_creation_warnings(process().take_errors()));
        return piped_container::take_warnings(hello);
    }

private:
    std::shared_ptr<docker_engine> engine_;
};

/// Makes each request by running the client.
class docker_cli_engine final : public docker_engine {
public:
    docker_cli_engine(const executor& strand, const options& config)
        : docker_engine(strand, config), prefix_{config.docker_program} {
        if (!config.docker_host.empty()) {
            prefix_.push_back("--host=" + config.docker_host);
        }
    }

private:
    [[nodiscard]] program client(const std::vector<std::string>& arguments,
                                 const std::vector<std::string>& more_arguments = {}) const {
        program call;
        call.argv = prefix_;
        call.argv.insert(call.argv.end(), arguments.begin(), arguments.end());
        call.argv.insert(call.argv.end(), more_arguments.begin(), more_arguments.end());
        return call;
    }

    [[nodiscard]] std::vector<std::string> client_command() const override { return prefix_; }

    awaitable<std::string> fetch_info(clock::time_point deadline) override {
        const auto info_call = client({"info", "--format={{json .}}"});
        auto info = co_await run_program(info_call, deadline);
        // A context can lead to another machine, with DOCKER_HOST unset.
        if (const auto context = text_of(member(member(parse_json(info), "ClientInfo"), "Context"));
            !context.empty() && context != "default") {
            const auto context_call =
                client({"context", "inspect", "--format={{.Endpoints.docker.Host}}", "--", context});
            const auto endpoint = co_await run_program(context_call, deadline);
            set_address(one_line(endpoint));
        }
        co_return info;
    }

    awaitable<std::shared_ptr<container>> run_container(container_spec spec, container_identity identity,
                                                        clock::time_point /*deadline*/) override {
        const auto call =
            client({"run", "--interactive", "--sig-proxy=false"}, docker_arguments(spec, identity, dialect()));
        co_return std::make_shared<cli_container>(strand(), call, identity.name, shared_from_this());
    }

    awaitable<void> create_container(container_spec spec, container_identity identity,
                                     clock::time_point deadline) override {
        const auto create = client({"create"}, docker_arguments(spec, identity, dialect()));
        co_await run_program(create, deadline);
    }

    awaitable<void> run_to_end(std::string name, clock::time_point deadline) override {
        const auto start = client({"start", "--attach", name});
        co_await run_program(start, deadline);
    }

    awaitable<void> copy_into(std::string name, std::string folder, std::string archive,
                              clock::time_point deadline) override {
        const auto call = client({"cp", "-", name + ':' + folder});
        co_await run_program(call, deadline, std::move(archive));
    }

    awaitable<std::vector<listed_container>> list_containers(clock::time_point deadline) override {
        const auto label = [this](std::string_view key) {
            // Podman has `.Label` from 5.0 on, and from 6.0 on its `.Labels` is a string.
            const bool has_map = dialect() == client_dialect::podman && major_version() < 5;
            return (has_map ? "{{json (index .Labels \"" : "{{json (.Label \"") + std::string{key} + "\")}}";
        };
        const auto call =
            client({"ps", "--all", "--no-trunc", "--filter=label=" + std::string{owner_label},
                    "--format=[{{json .ID}}," + label(owner_label) + ',' + label(created_label) + ",{{json .State}}]"});
        auto answer = co_await run_program(call, deadline);
        std::istringstream lines{std::move(answer)};
        std::vector<listed_container> containers;
        for (std::string line; std::getline(lines, line);) {
            const auto parsed = parse_json(line);
            if (const auto row = items(parsed); row.size() == 4) {
                containers.push_back({{text_of(row[0]), text_of(row[1]), text_of(row[2])}, text_of(row[3])});
            }
        }
        co_return containers;
    }

    awaitable<void> add_internal_network(std::string name, std::string peers_value,
                                         clock::time_point deadline) override {
        const auto call = client({"network", "create", "--driver=bridge", "--internal",
                                  "--opt=" + std::string{peers_option} + '=' + peers_value, name});
        co_await run_program(call, deadline);
    }

    awaitable<void> send_memory_limit(std::string name, std::string memory, clock::time_point deadline) override {
        const auto call = client({"update", "--memory=" + memory, "--memory-swap=" + memory, name});
        co_await run_program(call, deadline);
    }

    awaitable<void> send_kill(std::string name, clock::time_point deadline) override {
        const auto call = client({"kill", name});
        co_await run_program(call, deadline);
    }

    awaitable<void> force_removal(std::string name, clock::time_point deadline) override {
        const auto call = client({"rm", "--force", "--volumes", name});
        co_await run_program(call, deadline);
    }

    // The client prints a list of one item, which Podman does even for the format "{{json .}}".
    awaitable<std::string> inspect(std::string kind, std::string name, clock::time_point deadline) override {
        const auto call = client({kind, "inspect", "--", name});
        const auto answer = co_await run_program(call, deadline);
        const auto list = parse_json(answer);
        co_return items(list).size() == 1 ? boost::json::serialize(items(list).front()) : answer;
    }

    awaitable<std::string> commit(snapshot_plan plan, clock::time_point deadline) override {
        const auto call = client({"commit"}, docker_commit_arguments(plan, dialect()));
        const auto answer = co_await run_program(call, deadline);
        co_return one_line(answer);
    }

    awaitable<std::vector<std::string>> list_labelled_images(std::string label, clock::time_point deadline) override {
        const auto call = client({"images", "--all", "--quiet", "--no-trunc", "--filter=label=" + label});
        auto answer = co_await run_program(call, deadline);
        std::istringstream lines{std::move(answer)};
        std::vector<std::string> ids;
        for (std::string id; lines >> id;) {
            ids.push_back(id);
        }
        co_return ids;
    }

    awaitable<void> delete_image(std::string id, clock::time_point deadline) override {
        const auto call = client({"rmi", "--no-prune", id});
        co_await run_program(call, deadline);
    }

    std::vector<std::string> prefix_; ///< The client and its global options.
};

} // namespace

std::shared_ptr<engine> make_docker_cli_engine(const executor& strand, const options& config) {
    return std::make_shared<docker_cli_engine>(strand, config);
}

} // namespace cofferdam
