// How a pool key gets a container from another key, which is far quicker than starting one.

#include "pool/pool.hpp"

#include <algorithm>

namespace cofferdam {
namespace {

/// A key that has needed this many containers of other keys is in steady use, and gets containers of its own.
constexpr std::size_t max_limit_changes = 4;

/// Returns how many of the group's idle containers neither a waiting run nor a prewarm needs.
std::size_t surplus_of(const container_group& group, std::size_t soon_idle = 0) {
    const auto needed =
        std::max(group.waiting.size(), group.prewarmed_spares - std::min(group.prewarmed_spares, group.leased));
    return group.idle.size() + soon_idle - std::min(group.idle.size() + soon_idle, needed);
}

} // namespace

std::optional<pool_key> pool::family_of(pool_key key) {
    auto& spec = key.spec;
    // A Python template may not fit a lower limit, and the size of a copied workspace follows from the limit.
    if (!key.reusable || !spec.memory || spec.python || spec.workspace_copied || !spec.runtime.empty() ||
        !key.engine->capabilities().changes_memory_limits) {
        return std::nullopt;
    }
    spec.memory.reset();
    return key;
}

void pool::adopt_spare(container_group& group) {
    auto anonymous_key = *group.key;
    anonymous_key.tenant.clear();
    // A prewarm for `reuse` with no tenant and no workspace has the containers of `clean`, which are only stricter.
    if (!anonymous_key.spec.workspace && !anonymous_key.spec.separate_guest_user &&
        anonymous_key.spec.network == "none") {
        anonymous_key.network = {};
        anonymous_key.spec.share_between_tenants();
    }
    pool_key fresh_key;
    fresh_key.engine = group.key->engine;
    fresh_key.spec = group.key->spec;

    for (const auto* key : {&anonymous_key, &fresh_key}) {
        const auto found = groups_.find(*key);
        if (found == groups_.end() || found->second.idle.size() <= found->second.waiting.size()) {
            continue;
        }
        auto& donor = found->second;
        const auto spare = std::ranges::find_if(
            donor.idle, [&](const auto& idle) { return idle.unused && !too_old(*idle.connection); });
        if (spare != donor.idle.end()) {
            group.idle.push_back(std::move(*spare));
            ++group.total_started;
            group.copies_workspace = group.copies_workspace || donor.copies_workspace;
            donor.idle.erase(spare);
            donor.last_request = clock::now();
            index_.update(donor);
            return;
        }
    }
    // One new tenant proves no demand, so spares are kept from the second on.
    if (!group.key->tenant.empty() && group.total_started == 0 && group.waiting.empty() && config_.max_spares > 0) {
        auto& spares = group_for(fresh_key);
        if (std::exchange(spares.wanted_by_new_tenants, true)) {
            spares.learned_spares = std::min(spares.learned_spares + 1, config_.max_spares);
        }
        spares.last_request = clock::now();
        index_.update(spares);
    }
}

container_group* pool::find_donor(const container_group& group, bool counts_resetting) {
    const auto& members = (*group.family)->second;
    const auto found = std::ranges::find_if(members, [&](const auto& member) {
        const auto& donor = *member.second;
        // Only a started container shows whether the engine could mount its workspace.
        return &donor != &group && !donor.copies_workspace &&
               surplus_of(donor, counts_resetting ? donor.resetting : 0) > 0;
    });
    return found != members.end() ? found->second : nullptr;
}

void pool::begin_limit_change(container_group& group) {
    if (!group.family || group.limit_changes >= max_limit_changes || find_donor(group, true) == nullptr) {
        return;
    }
    ++group.limit_changes;
    change_stage(&group, stage::unowned, stage::promised);
    const auto self = shared_from_this();
    spawn(strand_, change_memory_limit(self, &group), [self, &group](const failure& cause) {
        self->log_.warn(cause.what());
        self->change_stage(&group, stage::promised, stage::unowned);
        self->on_changed(group);
    });
}

awaitable<void> pool::change_memory_limit(std::shared_ptr<pool> self, container_group* group) {
    // A run often comes straight after the last one's result, while that container is still being reset.
    const auto settled = [&] { return find_donor(*group, false) != nullptr || find_donor(*group, true) == nullptr; };
    co_await wait_until(self->changes_, settled);

    if (auto* donor = find_donor(*group, false)) {
        auto taken = std::move(donor->idle.back());
        donor->idle.pop_back();
        self->change_stage(donor, stage::idle, stage::changing_limit);
        self->on_changed(*donor);

        const auto& key = *group->key;
        const auto problem = co_await key.engine->change_memory_limit(taken.connection->name(), *key.spec.memory);
        // The kernel may have killed the guest for the lower limit.
        bool usable = problem.empty() && !self->too_old(*taken.connection);
        if (usable) {
            usable = co_await taken.connection->ping();
        }
        self->change_stage(group, stage::changing_limit, stage::unowned);
        if (usable) {
            self->log_.debug("changed the memory limit of " + taken.connection->name());
            self->add_idle(*group, std::move(taken.connection), false);
        } else {
            group->limit_changes = max_limit_changes;
            self->discard(*group, std::move(taken.connection), "its memory limit could not be changed: " + problem);
        }
    }
    self->change_stage(group, stage::promised, stage::unowned);
    self->on_changed(*group);
}

} // namespace cofferdam
