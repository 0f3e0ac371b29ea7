#pragma once

#include "scheduler/admission.hpp"
#include "service/tenant.hpp"

#include <cofferdam/scheduler.hpp>

namespace cofferdam::service {

/// Serves the tenant with the fewest admitted runs first, enforces each one's limits, and keeps one from crowding the
/// others out. docs/reference/service.md has the rules.
///
/// Thread safety: the runner's executor must have only one thread, on which the tenants are used too.
class tenant_scheduler final : public scheduler {
public:
    /// How long an admitted run counts as starting, unless it ends first.
    static constexpr std::chrono::milliseconds start_period{250};
    /// How long after its last request a tenant counts as active.
    static constexpr std::chrono::seconds activity_period{2};

    /// `capacity` is that of the runner.
    tenant_scheduler(tenant_table& tenants, admission::limits capacity) : tenants_(tenants), capacity_(capacity) {}

    void set_max_memory(std::uint64_t bytes) { capacity_.memory = bytes; }

    void enqueue(const ticket& run) noexcept override;
    const ticket* next() noexcept override;
    void dequeue(const ticket& run, bool admitted) noexcept override;
    void finish(const ticket& run) noexcept override;
    const ticket* shed() noexcept override;
    clock::time_point next_wake_time() noexcept override;
    std::string reason_to_refuse(const ticket& run) noexcept override;
    std::string reason_for_holding(const ticket& run) noexcept override;

private:
    /// The state of a tenant that has runs, or has had one lately.
    struct lane {
        tenant* owner = nullptr;
        std::map<std::pair<std::int64_t, std::uint64_t>, const ticket*> queued; ///< By priority, and then by age.
        std::map<std::uint64_t, clock::time_point> starting;                    ///< Until when, by the ticket's id.
        std::size_t runs = 0;                                                   ///< Admitted, and not sandboxes.
        std::size_t sandboxes = 0;                                              ///< Queued or admitted.
        clock::time_point last_request;
        std::uint64_t last_turn = 0;
    };

    lane& lane_of(const ticket& run);
    /// Returns which limit keeps the lane's next run waiting, or null.
    [[nodiscard]] const char* limit_reached(const lane& waiting) const;

    tenant_table& tenants_;
    admission::limits capacity_;
    std::map<std::string, lane> lanes_;
    std::size_t running_ = 0;
    std::uint64_t reserved_ = 0;
    std::uint64_t turns_ = 0;
};

} // namespace cofferdam::service
