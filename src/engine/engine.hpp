#pragma once

// The interface between the library and whatever runs its containers.
//
// To add an engine, implement `engine` and `container`, and add a case to `make_engine`. Only the pure virtual
// functions are required. An engine translates a `container_spec` and adds no policy of its own. It alone interprets
// its error text: other code gets a typed cause, and only shows the text.
//
// Thread safety: call everything here only on the runner's strand.

#include "base/async.hpp"
#include "base/failure.hpp"
#include "engine/image_store.hpp"
#include "engine/owner.hpp"
#include "engine/probe_failure.hpp"
#include "engine/spec.hpp"
#include "protocol/messages.hpp"

#include <cofferdam/engine_info.hpp>
#include <cofferdam/options.hpp>
#include <cofferdam/result.hpp>

#include <functional>
#include <span>

namespace cofferdam {

/// Describes how a container ended.
struct container_exit {
    bool gone = false;                       ///< Whether the engine has confirmed that nothing of the container runs.
    std::string message;                     ///< The error text of the engine or the guest, if there is any.
    error_code cause = errc::container_lost; ///< The error for a run that the container's end has cut off.
    bool may_reappear = false;               ///< Whether the request to create it may still reach the engine.
    bool out_of_memory = false;              ///< Whether the kernel has killed the whole container for its memory.
};

/// A container, seen as the byte stream to and from its guest.
///
/// One read and one write may be pending at a time, and the caller keeps the object alive meanwhile. Destroying the
/// object closes the stream, which ends the guest.
class container {
public:
    virtual ~container() = default;

    /// Returns the name that `engine::remove` takes.
    [[nodiscard]] virtual const std::string& name() const = 0;

    /// Reads some of the guest's output into `buffer`. `done` gets the number of bytes, or 0 at the end of the stream.
    virtual void read(std::span<char> buffer, std::function<void(std::size_t)> done) = 0;
    /// Writes all of `bytes` to the guest's input. `done` gets whether that succeeded.
    virtual void write(std::string_view bytes, std::function<void(bool)> done) = 0;
    /// Ends the guest's input, which makes the guest exit.
    virtual void close_input() = 0;

    /// Asks the engine to kill the container. The end of the stream shows that this worked. Never throws.
    virtual awaitable<void> kill() = 0;

    /// Removes the container, by force if necessary, and within a deadline. Never throws: a failure gives a result
    /// whose `gone` is false.
    ///
    /// This is the last call. Make it once, after the end of the stream or on giving up waiting for that.
    virtual awaitable<container_exit> remove() = 0;

    /// Adds what this engine needs from the guest to the guest's first message.
    virtual void add_to_setup(protocol::setup& /*setup*/) const {}

    /// Returns the id of the image that the container runs, which changes when a tag is rebuilt. Never throws: the id
    /// is empty if the engine does not give it by the deadline.
    virtual awaitable<std::string> image_id(clock::time_point /*deadline*/) { co_return std::string{}; }

    /// Returns what every run in this container should be told. Call it once, with the guest's answer.
    virtual std::vector<run_warning> take_warnings(const protocol::hello& /*hello*/) { return std::move(warnings_); }
    void add_warnings(const std::vector<run_warning>& more) {
        warnings_.insert(warnings_.end(), more.begin(), more.end());
    }

private:
    std::vector<run_warning> warnings_;
};

/// Returns the warning for an image of another architecture. `difference` follows "the image's".
inline run_warning other_platform_warning(const std::string& difference) {
    return {warning_code::image_platform,
            "the image's " + difference +
                "; its programs fail with 'Exec format error', or are emulated, which is slow"};
}

/// The reasons why a container ends before its guest has answered.
enum class start_fault {
    channel_not_mountable, ///< The engine cannot mount `container_spec::channel_socket`.
    workspace_not_found,   ///< The engine does not see the workspace's path.
    guest_missing,         ///< The engine lacked the guest program, and has it now.
    other,                 ///< Anything that another attempt would not avoid.
};

/// An engine's explanation of a failed start.
struct start_failure {
    start_fault fault;
    failure error; ///< What to report if no further attempt is made.
};

/// What an engine can do. Some of it is known only after a probe.
struct engine_capabilities {
    bool isolates = true; ///< Commands run in real containers, and not directly on the host.
    /// Containers may be able to mount a path of this machine. If not, workspaces are copied.
    bool mounts_local_paths = false;
    /// The engine puts `container_spec::files` into a container without a copy on this machine.
    bool delivers_generated_files = false;
    /// A copied workspace is on disk, unless each run has its own. If not, it counts towards the memory limit.
    bool keeps_copies_on_disk = false;
    /// A container may be started as root wherever this engine is installed.
    bool always_allows_root = true;
    bool changes_memory_limits = false; ///< `engine::change_memory_limit` can work.
    bool mounts_without_atime = false;  ///< It can have the copy of a workspace keep no access times.
    /// How long the engine lets a container live, less a margin for closing it.
    std::optional<std::chrono::milliseconds> max_container_age = {};
};

/// Starts and removes containers. Functions throw on failure, unless their comment says otherwise. They throw a
/// `failure` where the error code matters.
class engine {
public:
    virtual ~engine() = default;

    [[nodiscard]] virtual engine_capabilities capabilities() const = 0;

    /// Checks that the engine is usable, and describes it. Throws `probe_failure` if it is not.
    /// A successful probe comes before any other request to an engine that isolates.
    virtual awaitable<engine_info> probe() = 0;

    /// Starts a container that runs `spec.command`.
    ///
    /// If the engine refuses, or the deadline passes, this either throws and cleans up by itself, or returns a
    /// container whose stream has ended, which the caller removes.
    virtual awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) = 0;

    /// Returns the names of the containers whose owners are dead.
    virtual awaitable<std::vector<std::string>> find_leftovers() = 0;

    /// Removes a container by force, within a deadline. One that does not exist counts as gone. Never throws: a
    /// failure gives a result whose `gone` is false.
    virtual awaitable<container_exit> remove(std::string name) = 0;

    /// Changes `spec` where this engine needs that to keep the spec's promises. Throws if it cannot run the spec.
    virtual void adapt(container_spec& /*spec*/) const {}

    /// Returns whether each limit of a spec shows in the container's own cgroup, where the guest can check it.
    /// `same_kernel` says whether the guest runs on this machine's kernel.
    [[nodiscard]] virtual bool shows_limits(const container_spec& /*spec*/, bool /*same_kernel*/) const {
        return false;
    }

    /// Explains why a container made from `spec` at `attempted_at` ended before its guest answered, given its
    /// `container_exit::message`. If the engine can remove the cause by itself, it does so first.
    virtual awaitable<start_failure> on_failed_start(const container_spec& /*spec*/, std::string message,
                                                     clock::time_point /*attempted_at*/) {
        const failure cause{errc::start_failed,
                            "the container did not start: " + (message.empty() ? "no reason given" : message)};
        co_return start_failure{start_fault::other, cause};
    }

    /// Creates an internal network unless it exists, and returns the host's address on it, if it has one.
    // NOLINTNEXTLINE(performance-unnecessary-value-param): overrides are coroutines.
    virtual awaitable<std::string> create_network(std::string /*name*/, bool /*connects_peers*/) {
        throw failure{errc::invalid_request, "only a Docker engine has networks"};
    }

    /// Sets the memory limit of a running container. Never throws: it returns why it has failed, or an empty
    /// string.
    virtual awaitable<std::string> change_memory_limit(std::string /*name*/, std::uint64_t /*memory*/) {
        co_return std::string{"the engine cannot change a container's limits"};
    }

    /// Returns the engine's images, or null if it cannot pull, build or save one. The engine owns the object.
    virtual image_store* images() { return nullptr; }
};

} // namespace cofferdam
