#pragma once

#include "base/async_mutex.hpp"
#include "connection/channel.hpp"

namespace cofferdam {

class workspace_copier;

/// The host's end of the connection to one guest. It reads only while someone wants a frame, so an idle connection
/// gives the executor no work.
class guest_connection final : public channel, public std::enable_shared_from_this<guest_connection> {
public:
    guest_connection(executor strand, std::shared_ptr<container> stream, std::chrono::milliseconds stop_timeout);

    [[nodiscard]] const std::string& name() const override { return container_->name(); }
    [[nodiscard]] clock::duration age() const { return clock::now() - created_; }

    /// When the engine was asked for the container. Its image is no older than that.
    [[nodiscard]] clock::time_point start_began() const { return start_began_; }
    void set_start_began(clock::time_point time) { start_began_ = time; }
    /// Asks the engine for the id of the container's image, unless that has been done.
    awaitable<void> fetch_image_id(clock::time_point deadline);
    [[nodiscard]] bool knows_image_id() const { return asked_image_id_; }
    /// Empty if the engine has not given it.
    [[nodiscard]] const std::string& known_image_id() const { return image_id_; }

    /// What keeps the container's copy of the workspace up to date. Null if the workspace is mounted, or there is none.
    [[nodiscard]] const std::shared_ptr<workspace_copier>& copier() const { return copier_; }
    void set_copier(std::shared_ptr<workspace_copier> copier) { copier_ = std::move(copier); }

    /// Whether the container's root has a snapshot's home folder, which each run must be given.
    bool has_saved_home = false;

    /// What every run in this container is told.
    [[nodiscard]] const std::vector<run_warning>& warnings() const { return warnings_; }
    void set_warnings(std::vector<run_warning> warnings) { warnings_ = std::move(warnings); }

    std::string& outbox() override { return outbox_; }
    void flush() override;
    std::optional<protocol::frame> next() override;
    notifier& changes() override { return changes_; }

    /// Waits for one frame and returns its payload. Returns nothing at the deadline, or if the frame is not `expected`.
    awaitable<std::optional<std::string>> receive(protocol::frame_type expected, clock::time_point deadline);

    /// Continues on another byte stream, which `wrap` makes from the present one. Call it straight after `hello`.
    void replace_stream(const std::function<std::shared_ptr<container>(std::shared_ptr<container>)>& wrap) {
        container_ = wrap(container_);
    }

    /// Has `next` pass the network tunnel's frames to `handler`, which returns false for one that breaks the protocol.
    void divert_tunnel(std::function<bool(const protocol::frame&)> handler) { tunnel_ = std::move(handler); }
    [[nodiscard]] bool has_tunnel() const { return static_cast<bool>(tunnel_); }

    /// Returns whether the guest answers within two seconds.
    awaitable<bool> ping();

    /// Queues a `reset`, unless one is already on its way. The guest performs it once the current job has finished.
    void request_reset();
    [[nodiscard]] bool reset_requested() const { return reset_requested_; }
    /// Requests a reset and waits for it, and calls `on_slow` if that takes long. Returns why the container must not be
    /// used again, or an empty string.
    awaitable<std::string> reset(std::function<void()> on_slow = {});

    void reject(std::string reason) override;
    [[nodiscard]] bool broken() const override { return ended_ || !protocol_error_.empty(); }
    [[nodiscard]] bool killed() const { return killed_; }

    void kill() override;
    awaitable<container_exit> close() override;

private:
    void read_more();
    awaitable<void> discard_input_until_end(clock::time_point deadline);
    static awaitable<void> kill_container(std::shared_ptr<container> target);

    executor strand_;
    std::shared_ptr<container> container_;
    std::chrono::milliseconds stop_timeout_;
    clock::time_point created_ = clock::now();
    clock::time_point start_began_ = created_;
    bool asked_image_id_ = false;
    std::string image_id_;
    std::shared_ptr<workspace_copier> copier_;
    std::vector<run_warning> warnings_;
    notifier changes_;

    protocol::frame_decoder decoder_;
    std::function<bool(const protocol::frame&)> tunnel_;
    bool reading_ = false;
    bool ended_ = false;
    std::string protocol_error_;

    std::string outbox_;
    std::string sending_; ///< Not empty while a write is pending, and for good after one has failed.
    bool reset_requested_ = false;

    bool killed_ = false;
    background_task kill_;
    async_mutex closing_;
    std::optional<container_exit> exit_;
};

} // namespace cofferdam
