#include "engine/start_caches.hpp"

#include <algorithm>

namespace cofferdam {

bool mount_backoff::claim_attempt(clock::time_point now) {
    if (!next_attempt_) {
        return true;
    }
    if (now < *next_attempt_) {
        return false;
    }
    interval_ = std::min<clock::duration>(interval_ * 2, max_interval);
    next_attempt_ = now + interval_;
    return true;
}

void mount_backoff::record_failure(clock::time_point now) {
    if (!next_attempt_) {
        interval_ = first_interval;
        next_attempt_ = now + interval_;
    }
}

std::optional<image_plan> image_plan_cache::find(const container_spec& spec) const {
    const auto entry = plans_.find(key_of(spec));
    return entry == plans_.end() ? std::nullopt : std::optional{entry->second.second};
}

void image_plan_cache::store(const container_spec& spec, image_plan plan) {
    plans_.erase(key_of(spec));
    if (!plan.image_id.empty() && plan.volumes.size() <= max_volumes) {
        plans_[key_of(spec)] = {++stored_, std::move(plan)};
    }
    if (plans_.size() > max_plans) {
        plans_.erase(std::ranges::min_element(plans_, {}, [](const auto& entry) { return entry.second.first; }));
    }
}

} // namespace cofferdam
