#pragma once

#include "guest/environment/cgroup.hpp"
#include "guest/environment/environment.hpp"
#include "guest/environment/process_settings.hpp"
#include "guest/environment/scratch.hpp"

#include <fcntl.h>

namespace cofferdam::guest {

/// The environment of a guest that is PID 1 of a container: every process and every scratch mount is under its control.
class container_environment : public environment {
public:
    protocol::hello set_up(const protocol::setup& setup) override;
    void kill_processes() override;
    std::unique_ptr<process_tracker> make_process_tracker() override;
    void prefer_new_children_for_oom_kill(bool enabled) override;
    void protect_guest() override;
    bool near_process_limit(std::uint64_t margin) override;
    void reset_peak_memory() override;
    usage_counters counters() override { return cgroup_.counters(); }
    std::uint64_t memory_in_use() override { return cgroup_.memory_in_use(); }
    std::uint64_t anonymous_memory() override { return cgroup_.anonymous_memory(); }
    std::uint64_t peak_memory_since(const usage_counters& before) override { return cgroup_.peak_memory_since(before); }
    bool counts_socket_buffers() override { return cgroup_.is_version_2(); }
    bool scratch_is_full() override;
    [[nodiscard]] bool is_container() const override { return true; }
    void wipe() override;
    std::string reset(const own_resources& own) override;

protected:
    [[nodiscard]] std::uint64_t kernel_memory() const { return cgroup_.kernel_memory(); }
    /// Whether there is any TCP socket besides the expected listeners, in whatever state.
    [[nodiscard]] bool tcp_sockets_remain() const;

private:
    /// Describes the first difference that `wipe` would undo, or returns an empty string.
    [[nodiscard]] std::string find_leftovers();
    virtual bool connections_linger(std::uint64_t tunnel_connections);
    [[nodiscard]] std::uint64_t count_tcp_endpoints() const;

    bool commands_are_root_ = false;
    std::uint64_t max_processes_ = 0; ///< The limit that the guest enforces itself, or 0.
    descriptor oom_score_{::open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC)};
    std::string original_oom_score_ = read_all(oom_score_);
    descriptor peak_memory_reset_{::open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC)};
    descriptor sockstat_ = open_for_reading("/proc/net/sockstat");
    descriptor sockstat6_ = open_for_reading("/proc/net/sockstat6");
    descriptor snmp_ = open_for_reading("/proc/net/snmp");
    /// Commands share the guest's session, and may change the priority of its scheduling group.
    descriptor autogroup_ = open_for_reading("/proc/self/autogroup");
    std::string original_autogroup_ = read_short(autogroup_);
    std::uint64_t expected_listeners_ = 0;
    std::uint64_t known_endpoints_ = 0; ///< The count without the tunnel's, when no socket last remained.
    cgroup cgroup_;
    std::vector<scratch_mount> scratch_;
    process_settings original_settings_{};
};

} // namespace cofferdam::guest
