#pragma once

#include "base/failure.hpp"
#include "connection/guest_connection.hpp"

#include <map>

namespace cofferdam {

/// Takes a container from nothing to a guest that has checked its surroundings and waits for a command.
class container_starter {
public:
    struct order {
        engine* from = nullptr;
        container_spec spec;
        bool reusable = false;
        bool warm_up = false;
        /// Gets each container that is of no use, to close it.
        std::function<void(std::shared_ptr<guest_connection>)> discard;
    };

    container_starter(executor strand, const options& settings);

    /// Throws `failure`.
    awaitable<std::shared_ptr<guest_connection>> start(order wanted);

private:
    [[nodiscard]] protocol::setup make_setup(const order& wanted) const;
    /// Sets how the workspace gets there, and what is offered.
    void prepare(order& wanted, std::optional<channel_offer>& offer) const;
    [[nodiscard]] awaitable<std::shared_ptr<container>> ask_engine(const order& wanted,
                                                                   clock::time_point deadline) const;
    [[nodiscard]] failure too_late() const;
    /// Throws if the container must not be used, and says false if it must be started again with a changed spec.
    bool accept(const protocol::hello& hello, order& wanted);

    executor strand_;
    std::chrono::milliseconds start_timeout_;
    std::chrono::milliseconds stop_timeout_;
    std::chrono::milliseconds lifetime_;
    std::size_t max_connections_;
    bool direct_channel_;
    bool copy_workspaces_;
    bool sees_our_files_ = true; ///< Until the engine turns out not to.
    std::string boot_id_ = read_boot_id();
    /// By image: the folders of its VOLUME lines, which get scratch mounts in place of unbounded disk.
    std::map<std::string, std::vector<std::string>> volumes_;
};

} // namespace cofferdam
