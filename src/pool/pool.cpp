#include "pool/pool.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "engine/image_name.hpp"

#include <algorithm>
#include <array>

namespace cofferdam {
namespace {

constexpr std::size_t runs_for_second_container = 32;

using namespace std::chrono_literals;

constexpr std::string_view image_replaced = "its image has been replaced";

/// Drops all that depends on which folder is at the workspace's path.
pool_key without_folder_identity(pool_key key) {
    key.spec.workspace = host_folder{key.spec.workspace->path};
    key.spec.user = {};
    return key;
}

} // namespace

pool::pool(executor strand, const options& config, limits max, std::shared_ptr<metrics> statistics)
    : strand_(std::move(strand)), config_(config.pool), max_(max), starter_(strand_, config), log_(config.logger),
      metrics_(std::move(statistics)) {}

container_group& pool::group_for(const pool_key& key) {
    const auto [entry, is_new] = groups_.try_emplace(key);
    auto& group = entry->second;
    if (is_new) {
        group.key = &entry->first;
        group.id = ++last_group_id_;
        if (auto family = family_of(key)) {
            group.family = families_.try_emplace(*std::move(family)).first;
            (*group.family)->second.emplace(group.id, &group);
        }
    }
    if (key.spec.workspace) {
        group.folder_last_seen = std::max(group.folder_last_seen, key.spec.workspace->looked_up_at);
        if (group.prewarmed_spares == 0 && !prewarmed_by_path_.empty()) {
            take_over_prewarm(group);
        }
    }
    return group;
}

/// When a workspace's folder is replaced, as by a restore, its key changes. A prewarm then moves to the new key.
void pool::take_over_prewarm(container_group& group) {
    const auto found = prewarmed_by_path_.find(without_folder_identity(*group.key));
    // A run that has waited in the queue may still name the folder that was replaced.
    if (found == prewarmed_by_path_.end() || found->second->folder_last_seen > group.folder_last_seen) {
        return;
    }
    auto& outdated = *std::exchange(found->second, &group);
    group.prewarmed_spares = std::exchange(outdated.prewarmed_spares, 0);
    outdated.learned_spares = 0;
    while (outdated.idle.size() > outdated.waiting.size()) {
        discard_oldest_idle(outdated, "its workspace's folder has been replaced");
    }
    index_.update(outdated);
}

void pool::change_stage(container_group* group, stage from, stage to) {
    // A stage has a count in the statistics, one in its group, or both.
    const auto counts_of = [&](stage where) -> std::array<std::size_t*, 2> {
        switch (where) {
        case stage::starting:
            return {&counts_.starting, &group->starting};
        case stage::promised:
            return {&group->starting};
        case stage::changing_limit:
            return {&counts_.starting};
        case stage::idle:
            return {&counts_.idle};
        case stage::leased:
            return {&counts_.busy, &group->leased};
        case stage::resetting:
            return {&counts_.busy, &group->resetting};
        case stage::slowly_resetting:
            return {&counts_.busy, &group->slowly_resetting};
        case stage::removing:
            return {&counts_.removing};
        default:
            return {};
        }
    };
    for (const auto& [where, step] : {std::pair{from, -1UL}, {to, 1UL}}) {
        for (auto* count : counts_of(where)) {
            if (count != nullptr) {
                *count += step;
            }
        }
    }
}

void pool::request(container_claim& claim, const pool_key& key) {
    auto& group = group_for(key);
    while (!group.idle.empty() && too_old(*group.idle.front().connection)) {
        discard_oldest_idle(group, "its lifetime is over");
    }
    // A first run proves no demand, so a program that runs one command starts one container.
    if (!key.reusable && key.engine->capabilities().isolates && group.idle.empty() && group.total_started > 0) {
        group.learned_spares = std::min(group.learned_spares + 1, config_.max_spares);
    }
    // With a second container, one forks its next worker while the other runs a program.
    const bool follows_at_once = key.spec.python && (group.resetting > 0 || group.newest_is_forking());
    group.back_to_back = follows_at_once ? group.back_to_back + 1 : 0;
    if (group.back_to_back >= runs_for_second_container) {
        group.learned_spares = std::min(std::max<std::size_t>(group.learned_spares, 2), config_.max_spares);
    }
    const auto is_unsupplied = [&] { return key.reusable && group.demand().supply() <= group.waiting.size(); };
    if (is_unsupplied()) {
        adopt_spare(group);
    }
    if (is_unsupplied()) {
        begin_limit_change(group);
    }
    group.last_request = clock::now();
    group.waiting.emplace(claim.rank, &claim);
    claim.started_before = group.total_started;
    claim.group = &group;
    on_changed(group);
}

void pool::release(container_claim& claim, container_state state) {
    auto* group = std::exchange(claim.group, nullptr);
    if (group == nullptr) {
        return;
    }
    auto connection = std::exchange(claim.connection, nullptr);
    if (!connection) {
        group->waiting.erase(claim.rank);
        on_changed(*group);
        return;
    }
    const bool resets = state == container_state::between_jobs && group->key->reusable;
    change_stage(group, stage::leased, resets ? stage::resetting : stage::unowned);
    if (resets) {
        const auto self = shared_from_this();
        spawn(strand_, reset(self, group, connection), [self](const failure& cause) { self->log_.warn(cause.what()); });
    } else if (state == container_state::unused) {
        add_idle(*group, std::move(connection), claim.unused);
    } else {
        discard(*group, std::move(connection),
                state == container_state::between_jobs ? "its run is over" : "its state is unknown");
    }
    on_changed(*group);
}

void pool::prewarm(const pool_key& key, std::size_t count) {
    auto& group = group_for(key);
    if (key.spec.workspace) {
        // If another group still has the entry, its folder is the later one, and this request is out of date.
        const auto entry = prewarmed_by_path_.try_emplace(without_folder_identity(key), &group).first;
        if (entry->second != &group) {
            count = 0;
        } else if (count == 0) {
            prewarmed_by_path_.erase(entry);
        }
    }
    // Of the containers that an earlier prewarm asked for, those that are no longer wanted go at once.
    for (; group.prewarmed_spares > count && group.idle.size() > std::max(count, group.waiting.size());
         --group.prewarmed_spares) {
        discard_oldest_idle(group, "its prewarm was taken back");
    }
    group.prewarmed_spares = count;
    group.start_failure.reset();
    on_changed(group);
}

bool pool::has_free(const pool_key& key) const {
    const auto found = groups_.find(key);
    return found != groups_.end() && found->second.idle.size() + found->second.resetting > found->second.waiting.size();
}

bool pool::has_any(const pool_key& key) const {
    const auto found = groups_.find(key);
    return (found != groups_.end() && found->second.has_containers()) || images_in_removal_.contains(key.spec.image);
}

pool::prewarm_status pool::status_of(const pool_key& key) const {
    const auto found = groups_.find(key);
    if (found == groups_.end()) {
        return {};
    }
    const auto& group = found->second;
    return {.ready = group.idle.size() + (key.reusable ? group.leased + group.resetting : 0),
            .requested = group.prewarmed_spares,
            .total_started = group.total_started,
            .pool_full = group.starting == 0 && counts_.removing == 0 && full(),
            .start_failure = group.start_failure};
}

void pool::replace_image(const std::string& image) {
    for (auto& [key, group] : groups_) {
        if (same_image_name(key.spec.image, image)) {
            group.image_replaced_at = clock::now();
            group.start_failure.reset();
            while (!group.idle.empty()) {
                discard_oldest_idle(group, image_replaced);
            }
            index_.update(group);
        }
    }
    rebalance();
}

void pool::close() {
    closed_ = true;
    prewarmed_by_path_.clear();
    for (auto next = groups_.begin(); next != groups_.end();) {
        auto& group = (next++)->second;
        group.prewarmed_spares = group.learned_spares = 0;
        while (!group.idle.empty()) {
            discard_oldest_idle(group, "the runner is shutting down");
        }
        index_.update(group);
        forget_if_unused(group);
    }
    rebalance();
}

void pool::on_changed(container_group& group) {
    index_.update(group);
    forget_if_unused(group);
    rebalance();
}

void pool::rebalance() {
    hand_out_idle();
    begin_starts();
    evict_for_waiting_runs();
    begin_removals();
    schedule_expiry();
    if (closed_ && empty()) {
        retry_queue_->close();
    }
    metrics_->update([&](stats& current) { current.containers = counts_; });
    changes_.notify();
}

void pool::hand_out_idle() {
    // In a full pool a busy key would keep its containers for ever. So while an earlier run of another key has no
    // container coming, one that becomes free stays idle, to be evicted for that run.
    const auto* starved = full() && counts_.removing == 0 ? index_.first_unsupplied() : nullptr;
    const auto last_rank_to_serve = starved != nullptr ? starved->first_unsupplied()->rank : UINT64_MAX;
    while (auto* group = index_.first_ready()) {
        auto& claim = *group->waiting.begin()->second;
        if (claim.rank > last_rank_to_serve) {
            return;
        }
        auto taken = group->take_idle();
        claim.connection = std::move(taken.connection);
        claim.idle_time = clock::now() - taken.since;
        claim.unused = taken.unused;
        claim.waited_for_start = claim.unused && group->total_started > claim.started_before;
        claim.changes.notify();
        group->waiting.erase(group->waiting.begin());
        change_stage(group, stage::idle, stage::leased);
        index_.update(*group);
    }
}

void pool::begin_starts() {
    while (counts_.starting < max_.starting && !full()) {
        if (auto* group = index_.first_unsupplied()) {
            begin_start(*group, false);
        } else if (auto* short_of_spares = index_.first_short_of_spares()) {
            begin_start(*short_of_spares, true);
        } else {
            return;
        }
    }
}

void pool::begin_start(container_group& group, bool is_spare) {
    change_stage(&group, stage::unowned, stage::starting);
    index_.update(group);
    const auto self = shared_from_this();
    const auto began = clock::now();
    spawn(strand_, start(self, &group, is_spare, began),
          [self, &group, began](const failure& cause) { self->on_start_failed(group, cause, began); });
}

void pool::evict_for_waiting_runs() {
    if (!full()) {
        return;
    }
    const auto removals_needed = std::min(index_.unsupplied_runs(), max_.starting);
    while (counts_.idle > 0 && counts_.removing < removals_needed) {
        auto& group = *index_.longest_idle();
        group.learned_spares = 0;
        discard_oldest_idle(group, "the pool is full");
        index_.update(group);
        metrics_->update([](stats& current) { ++current.containers_evicted; });
    }
    // Containers that were held back for an eviction, and not needed for it, are free again.
    hand_out_idle();
}

void pool::begin_removals() {
    while (!pending_removals_.empty() && counts_.removing - pending_removals_.size() < 2 * max_.starting) {
        const auto removal = std::move(pending_removals_.front());
        pending_removals_.pop_front();
        const auto self = shared_from_this();
        spawn(strand_, remove(self, removal),
              [self, removal](const failure& cause) { self->on_removed(removal, {false, cause.what()}); });
    }
}

void pool::schedule_expiry() {
    if (groups_.empty() || closed_ || std::exchange(expiry_scheduled_, true)) {
        return;
    }
    const auto interval = std::clamp<clock::duration>(config_.idle_timeout / 4, 10ms, 5s);
    post_later(strand_, interval, [weak = weak_from_this()] {
        if (const auto self = weak.lock()) {
            self->expire_idle();
        }
    });
}

/// This visits every group, so it runs on a timer and not for each run.
void pool::expire_idle() {
    expiry_scheduled_ = false;
    const auto now = clock::now();
    for (auto next = groups_.begin(); next != groups_.end();) {
        auto& group = (next++)->second;
        if (now - group.last_request >= config_.idle_timeout) {
            group.learned_spares = 0;
        }
        while (!group.idle.empty()) {
            if (too_old(*group.idle.front().connection)) {
                discard_oldest_idle(group, "its lifetime is over");
            } else if (group.idle.size() > group.prewarmed_spares &&
                       now - group.idle.front().since >= config_.idle_timeout) {
                discard_oldest_idle(group, "it is not needed");
                group.learned_spares = std::min(group.learned_spares, group.idle.size());
            } else {
                break;
            }
        }
        index_.update(group);
        forget_if_unused(group);
    }
    rebalance();
}

void pool::forget_if_unused(container_group& group) {
    const bool in_use = !group.waiting.empty() || group.has_containers();
    // A recent key is remembered, so that its next run counts as repeated demand.
    const bool recent = !closed_ && (group.total_started + group.limit_changes > 0 || group.wanted_by_new_tenants) &&
                        clock::now() - group.last_request < config_.idle_timeout;
    if (!in_use && !recent && group.prewarmed_spares == 0) {
        if (group.family && (*group.family)->second.erase(group.id) > 0 && (*group.family)->second.empty()) {
            families_.erase(*group.family);
        }
        index_.erase(group);
        groups_.erase(groups_.find(*group.key));
    }
}

void pool::add_idle(container_group& group, std::shared_ptr<guest_connection> connection, bool unused) {
    if (closed_) {
        discard(group, std::move(connection), "the runner is shutting down");
    } else if (const auto now = clock::now(); now - connection->age() < group.image_replaced_at) {
        discard(group, std::move(connection), image_replaced);
    } else {
        group.copies_workspace = group.copies_workspace || connection->copier();
        group.idle.push_back({std::move(connection), clock::now(), unused});
        change_stage(&group, stage::unowned, stage::idle);
    }
}

void pool::discard_oldest_idle(container_group& group, std::string_view reason) {
    discard(group, std::move(group.idle.front().connection), reason);
    group.idle.pop_front();
    change_stage(&group, stage::idle, stage::unowned);
}

void pool::discard(const container_group& group, std::shared_ptr<guest_connection> connection,
                   std::string_view reason) {
    log_.debug("removing " + connection->name() + ": " + std::string{reason});
    pending_removals_.push_back(
        {group.key->engine, std::move(connection), images_in_removal_.insert(group.key->spec.image)});
    change_stage(nullptr, stage::unowned, stage::removing);
}

awaitable<void> pool::start(std::shared_ptr<pool> self, container_group* group, bool is_spare,
                            clock::time_point began) {
    if (is_spare) {
        // A start keeps the CPUs busy. A spare waits a moment, so that a short command that has just begun can finish.
        co_await sleep_for(20ms);
    }
    container_starter::start_request request{
        group->key->engine.get(), group->key->spec, is_spare,
        [&self, group](auto unusable) { self->discard(*group, std::move(unusable), "it did not start properly"); }};
    auto connection = co_await self->starter_.start(std::move(request));

    self->log_.debug("started " + connection->name());
    self->metrics_->update([](stats& current) { ++current.containers_started; });
    self->change_stage(group, stage::starting, stage::unowned);
    if (began < group->image_replaced_at) {
        self->discard(*group, std::move(connection), image_replaced);
    } else {
        ++group->total_started;
        group->start_failure.reset();
        self->add_idle(*group, std::move(connection), true);
    }
    self->on_changed(*group);
}

void pool::on_start_failed(container_group& group, const failure& cause, clock::time_point began) {
    log_.warn(cause.what());
    change_stage(&group, stage::starting, stage::unowned);
    // This failure says nothing about the image that has the name now.
    if (began < group.image_replaced_at) {
        on_changed(group);
        return;
    }
    group.start_failure = cause;
    // One run fails for each failed start, so that a key that cannot start does not try for ever.
    if (group.first_unsupplied() != nullptr) {
        auto& claim = *group.waiting.extract(group.waiting.begin()).mapped();
        claim.start_failure = cause;
        claim.group = nullptr;
        claim.changes.notify();
    }
    on_changed(group);
}

awaitable<void> pool::reset(std::shared_ptr<pool> self, container_group* group,
                            std::shared_ptr<guest_connection> connection) {
    // A reset that is slow stops counting as supply, so that no run waits for it longer than for a start.
    auto current = stage::resetting;
    const std::function<void()> on_slow = [&] {
        self->change_stage(group, std::exchange(current, stage::slowly_resetting), stage::slowly_resetting);
        self->expect_lost_containers(*group);
        self->on_changed(*group);
    };
    std::string problem;
    try {
        problem = co_await connection->reset(on_slow);
    } catch (const std::exception& thrown) {
        problem = thrown.what();
    }
    self->change_stage(group, current, stage::unowned);
    if (!problem.empty()) {
        self->expect_lost_containers(*group);
        self->discard(*group, std::move(connection), problem);
    } else if (self->too_old(*connection)) {
        self->discard(*group, std::move(connection), "its lifetime is over");
    } else {
        self->add_idle(*group, std::move(connection), false);
    }
    self->on_changed(*group);
}

/// Where tenants share containers, one whose runs cost theirs must not make the others wait for a start.
void pool::expect_lost_containers(container_group& group) const {
    if (group.key->spec.separate_guest_user && !closed_) {
        group.learned_spares = std::min(std::max(group.learned_spares, group.leased + 2), config_.max_spares);
    }
}

awaitable<void> pool::remove(std::shared_ptr<pool> self, pending_removal removal) {
    const auto exit = co_await removal.connection->close();
    self->on_removed(removal, exit);
}

void pool::on_removed(const pending_removal& removal, const container_exit& exit) {
    const auto& name = removal.connection->name();
    if (!exit.gone) {
        log_.warn("could not confirm the removal of " + name + ": " + exit.message);
    }
    if (!exit.gone || exit.may_reappear) {
        retry_queue_->add(removal.engine, name, exit.gone);
    }
    images_in_removal_.erase(removal.image);
    change_stage(nullptr, stage::removing, stage::unowned);
    rebalance();
}

} // namespace cofferdam
