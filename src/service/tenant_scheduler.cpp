#include "service/tenant_scheduler.hpp"

#include <algorithm>

namespace cofferdam::service {
namespace {

std::pair<std::int64_t, std::uint64_t> queue_order(const ticket& run) {
    return {-std::int64_t{run.settings->priority}, run.id};
}

/// Returns whether a tenant that has `held` may take `more`: it may have at most three times what then stays free.
bool is_within_share(std::uint64_t held, std::uint64_t more, std::uint64_t used, std::uint64_t capacity) {
    return used + more <= capacity && (held + more + 2) / 3 <= capacity - used - more;
}

} // namespace

tenant_scheduler::lane& tenant_scheduler::lane_of(const ticket& run) {
    auto& found = lanes_[run.settings->tenant];
    found.owner = &tenants_.by_name[run.settings->tenant];
    return found;
}

std::string tenant_scheduler::reason_to_refuse(const ticket& run) noexcept {
    const auto& own = lane_of(run);
    const auto& limits = own.owner->limits;
    if (run.is_sandbox && own.sandboxes >= limits.sandboxes) {
        return "the tenant is at its key's limit of " + std::to_string(limits.sandboxes) + " sandboxes";
    }
    return !run.is_sandbox && limits.runs == 0 ? "the tenant's key allows commands only in sandboxes" : "";
}

void tenant_scheduler::enqueue(const ticket& run) noexcept {
    auto& own = lane_of(run);
    own.queued.emplace(queue_order(run), &run);
    own.sandboxes += run.is_sandbox ? 1 : 0;
    own.last_request = clock::now();
    ++own.owner->stats.queued;
}

const char* tenant_scheduler::limit_reached(const lane& waiting) const {
    const auto& run = *waiting.queued.begin()->second;
    const auto& owner = *waiting.owner;
    if (!run.is_sandbox && waiting.runs >= owner.limits.runs) {
        return "the tenant is at its key's limit of runs at once";
    }
    if (owner.unread_bytes > tenant::max_unread_bytes) {
        return "the tenant's clients have left too many answers unread";
    }
    const auto& held = owner.stats;
    const bool has_room =
        tenants_.with_keys < 2 || held.running == 0 ||
        (is_within_share(held.running, 1, running_, capacity_.running) &&
         is_within_share(held.reserved_memory_bytes, run.settings->memory.value_or(0), reserved_, capacity_.memory));
    return has_room ? nullptr : "the tenant has its whole share of the service's runs or memory";
}

const ticket* tenant_scheduler::next() noexcept {
    const auto now = clock::now();
    const auto is_active = [&](const auto& entry) {
        return !entry.second.queued.empty() || now < entry.second.last_request + activity_period;
    };
    std::erase_if(lanes_,
                  [&](const auto& entry) { return !is_active(entry) && entry.second.owner->stats.running == 0; });
    const auto active = static_cast<std::size_t>(std::ranges::count_if(lanes_, is_active));
    const auto max_starting = active > 1 ? std::max<std::size_t>(tenants_.cores / active, 1) : 4 * tenants_.cores;

    const lane* chosen = nullptr;
    // The runner would keep all other tenants waiting behind a run for which it has no memory yet.
    const auto fits = [this](const lane& of) {
        return running_ == 0 || reserved_ + of.queued.begin()->second->settings->memory.value_or(0) <= capacity_.memory;
    };
    const auto rank = [](const lane& of) { return std::pair{of.owner->stats.running, of.last_turn}; };
    for (auto& [name, candidate] : lanes_) {
        std::erase_if(candidate.starting, [&](const auto& run) { return run.second <= now; });
        if (!candidate.queued.empty() && fits(candidate) && candidate.starting.size() < max_starting &&
            limit_reached(candidate) == nullptr && (chosen == nullptr || rank(candidate) < rank(*chosen))) {
            chosen = &candidate;
        }
    }
    return chosen != nullptr ? chosen->queued.begin()->second : nullptr;
}

// Limits change, and clients read, without the scheduler being told.
clock::time_point tenant_scheduler::next_wake_time() noexcept {
    return after(start_period / 5);
}

void tenant_scheduler::dequeue(const ticket& run, bool admitted) noexcept {
    auto& own = lane_of(run);
    own.queued.erase(queue_order(run));
    --own.owner->stats.queued;
    if (!admitted) {
        own.sandboxes -= run.is_sandbox ? 1 : 0;
        return;
    }
    own.starting.emplace(run.id, after(start_period));
    own.runs += run.is_sandbox ? 0 : 1;
    own.last_turn = ++turns_;
    ++own.owner->stats.running;
    own.owner->stats.reserved_memory_bytes += run.settings->memory.value_or(0);
    ++running_;
    reserved_ += run.settings->memory.value_or(0);
}

void tenant_scheduler::finish(const ticket& run) noexcept {
    auto& own = lane_of(run);
    own.starting.erase(run.id);
    --(run.is_sandbox ? own.sandboxes : own.runs);
    --own.owner->stats.running;
    own.owner->stats.reserved_memory_bytes -= run.settings->memory.value_or(0);
    --running_;
    reserved_ -= run.settings->memory.value_or(0);
}

const ticket* tenant_scheduler::shed() noexcept {
    const auto longest =
        std::ranges::max_element(lanes_, {}, [](const auto& entry) { return entry.second.queued.size(); });
    return longest->second.queued.rbegin()->second;
}

std::string tenant_scheduler::reason_for_holding(const ticket& run) noexcept {
    const auto& own = lane_of(run);
    const char* reason = own.queued.empty() ? nullptr : limit_reached(own);
    return reason != nullptr ? reason : "";
}

} // namespace cofferdam::service
