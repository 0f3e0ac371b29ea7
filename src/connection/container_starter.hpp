#pragma once

#include "connection/guest_connection.hpp"
#include "engine/engine.hpp"
#include "engine/start_caches.hpp"

namespace cofferdam {

class channel_listener;

/// Returns the part of a guest's first message that follows from its container's spec. A guest that is `isolated` is
/// also told which hardening to check.
protocol::setup make_guest_setup(const container_spec& spec, bool isolated);

/// Starts containers, and waits until each one's guest has checked its surroundings and is ready for a command.
///
/// Some facts show only in an attempt to start: that the engine cannot mount the host's files, that the image has
/// volumes, or which ids its users have. The starter then removes the container, adapts, and tries again. Inspecting
/// the image first would slow every first start, and would neither show the users nor work for pods.
///
/// Thread safety: call only on the runner's strand. Any number of starts may be under way at once.
class container_starter {
public:
    /// Describes the container to start.
    struct start_request {
        cofferdam::engine* engine = nullptr; ///< The engine, which must outlive the start.
        container_spec spec;
        bool warm_up = false; ///< Whether the guest pages the shell in before it reports that it is ready.
        /// Receives each unusable container that is not known to be gone, and must close it or retry its removal.
        std::function<void(std::shared_ptr<guest_connection>)> discard;
    };

    container_starter(executor strand, const options& config);

    /// Starts a container within `options::start_timeout`. Throws if that fails.
    awaitable<std::shared_ptr<guest_connection>> start(start_request req);

private:
    struct start_state;

    /// Makes one attempt. Returns null if it has changed `state` so that another attempt may succeed.
    awaitable<std::shared_ptr<guest_connection>> attempt_start(start_state& state);
    /// Returns the spec for the next attempt, and creates `listener` if that spec mounts a socket.
    container_spec plan_attempt(const start_state& state, std::optional<channel_listener>& listener) const;
    static bool can_add_files(const start_state& state, const container_spec& spec);
    [[nodiscard]] protocol::setup make_setup(const start_request& req, const container_spec& spec) const;
    [[nodiscard]] awaitable<std::shared_ptr<container>> start_container(const start_state& state,
                                                                        container_spec spec) const;
    /// Adapts `state` to the reason why a container ended before its guest answered, or throws that reason.
    static void recover(start_state& state, const start_failure& reason);
    void forget_plan(start_state& state);

    // These look at a container whose guest has answered. If one returns false, the container has to be replaced.
    bool check_mounts(start_state& state, const container_spec& spec, const protocol::hello& hello);
    awaitable<bool> check_image(start_state& state, container& started, const container_spec& spec,
                                const protocol::hello& hello);

    /// Throws if the container lacks a limit. Returns the warnings for its runs.
    std::vector<run_warning> check_limits(const engine& owner, container& started, const container_spec& spec,
                                          const protocol::hello& hello) const;
    [[nodiscard]] bool shares_kernel(const protocol::hello& hello) const;

    [[nodiscard]] failure timeout_failure() const;

    executor strand_;
    std::chrono::milliseconds start_timeout_;
    std::chrono::milliseconds stop_timeout_;
    std::chrono::milliseconds lifetime_;
    std::size_t max_connections_;
    bool direct_channel_;
    bool copy_workspaces_;
    std::string boot_id_ = read_boot_id();
    mount_backoff mount_backoff_;
    image_plan_cache plans_;
};

} // namespace cofferdam
