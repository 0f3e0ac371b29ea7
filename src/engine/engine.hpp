#pragma once

#include "base/async.hpp"
#include "base/failure.hpp"
#include "engine/owner.hpp"
#include "engine/spec.hpp"
#include "protocol/messages.hpp"

#include <cofferdam/engine_info.hpp>
#include <cofferdam/options.hpp>

#include <functional>
#include <span>

namespace cofferdam {

/// How a container ended.
struct container_exit {
    bool gone = false;                       ///< The engine has confirmed that nothing of it runs.
    std::string message;                     ///< What the engine or the guest had to say.
    error_code cause = errc::container_lost; ///< For a run that it has cut off.
    bool may_reappear = false;               ///< Its creation may still be on its way to the engine.
};

/// A container, as the byte stream of its guest. One read and one write may be pending; the caller keeps the container
/// alive meanwhile. Destroying it closes the stream, which ends the guest.
class container {
public:
    virtual ~container() = default;

    [[nodiscard]] virtual const std::string& name() const = 0;

    /// Adds what its engine needs of the guest.
    virtual void amend(protocol::setup& /*setup*/) const {}

    /// Gives 0 at the end of the stream.
    virtual void read(std::span<char> space, std::function<void(std::size_t)> done) = 0;
    virtual void write(std::string_view bytes, std::function<void(bool)> done) = 0;
    virtual void close_input() = 0;

    /// Has the engine kill it. The end of the stream tells that this worked.
    virtual awaitable<void> kill() = 0;

    /// The last call: after the end of the stream, or on giving up on that. Uses force if it must, and has a deadline.
    virtual awaitable<container_exit> remove() = 0;
};

/// Starts and removes containers. Functions throw `failure`.
class engine {
public:
    virtual ~engine() = default;

    /// False for the host.
    [[nodiscard]] virtual bool isolates() const = 0;

    /// Whether its containers may be able to mount a path of this machine.
    [[nodiscard]] virtual bool mounts_local_paths() const = 0;

    /// Whether a user id means the same in its containers as on this machine.
    [[nodiscard]] virtual bool keeps_user_ids() const { return true; }

    /// How long the engine lets a container live, with a margin left for closing it. Nothing if there is no limit.
    [[nodiscard]] virtual std::optional<std::chrono::milliseconds> max_container_age() const { return std::nullopt; }

    virtual awaitable<engine_info> probe() = 0;

    /// A start that the engine refuses, or that meets the deadline, gives a container whose stream has ended.
    virtual awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) = 0;

    /// A container whose start began at `attempt` ended with `words` before its guest spoke.
    /// Returns if that is now put right; otherwise throws the failure that names the cause.
    virtual awaitable<void> repair(container_spec spec, std::string words, clock::time_point attempt) = 0;

    /// Makes an internal network unless there is one, and gives the host's address on it.
    virtual awaitable<std::string> create_network(std::string /*name*/) { // NOLINT(performance-unnecessary-value-param)
        throw failure{errc::invalid_request, "only a Docker engine has networks"};
    }

    /// The names of the containers whose owners are dead.
    virtual awaitable<std::vector<std::string>> find_leftovers() = 0;
    virtual awaitable<container_exit> remove(std::string name) = 0;
};

std::shared_ptr<engine> make_docker_cli_engine(const executor& strand, const options& settings);
std::shared_ptr<engine> make_docker_api_engine(const executor& strand, const options& settings);
std::shared_ptr<engine> make_kubernetes_engine(const executor& strand, const options& settings);
std::shared_ptr<engine> make_host_engine(const executor& strand, const options& settings);

} // namespace cofferdam
