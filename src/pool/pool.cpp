#include "pool/pool.hpp"

#include "base/background.hpp"
#include "base/text.hpp"

#include <algorithm>

namespace cofferdam {

using namespace std::chrono_literals;

pool::pool(executor strand, const options& settings, limits most, std::shared_ptr<metrics> figures)
    : strand_(std::move(strand)), settings_(settings.pool), most_(most), starter_(strand_, settings),
      log_(settings.logger), metrics_(std::move(figures)) {}

pool::group& pool::group_for(const pool_key& key) {
    auto& [stored_key, one] = *groups_.try_emplace(key).first;
    one.key = &stored_key;
    return one;
}

void pool::request(claim& wanted, const pool_key& key) {
    auto& one = group_for(key);
    while (!one.idle.empty() && one.idle.front().link->age() >= settings_.lifetime) {
        retire_oldest(one, "its lifetime is over");
    }
    // A first run proves no demand, so a program that runs one command starts one container.
    if (!key.reusable && key.from->isolates() && one.idle.empty() && one.ever_started > 0) {
        one.learned = std::min(one.learned + 1, settings_.max_spares);
    }
    one.last_request = clock::now();
    one.waiting.emplace(wanted.order, &wanted);
    wanted.member_of = &one;
    rebalance();
}

void pool::release(claim& held, condition state) {
    auto* one = std::exchange(held.member_of, nullptr);
    if (one == nullptr) {
        return;
    }
    auto link = std::exchange(held.link, nullptr);
    if (!link) {
        one->waiting.erase(held.order);
    } else if (--one->leased; state == condition::concluded && one->key->reusable && !link->killed()) {
        ++one->resetting;
        spawn(strand_, await_reset(shared_from_this(), one, std::move(link)));
    } else if (--counts_.busy; state == condition::untouched) {
        shelve(*one, std::move(link));
    } else {
        retire(*one, std::move(link), state == condition::concluded ? "its run is over" : "it is in doubt");
    }
    rebalance();
}

void pool::keep_warm(const pool_key& key, std::size_t count) {
    auto& one = group_for(key);
    one.prewarm = count;
    one.failed.reset();
    rebalance();
}

pool::warmth pool::warmth_of(const pool_key& key) const {
    const auto found = groups_.find(key);
    if (found == groups_.end()) {
        return {};
    }
    const auto& one = found->second;
    return {.ready = one.idle.size() + (key.reusable ? one.leased + one.resetting : 0),
            .wanted = one.prewarm,
            .ever_started = one.ever_started,
            .no_room = one.starting == 0 && counts_.removing == 0 && full(),
            .failed = one.failed};
}

void pool::close() {
    closed_ = true;
    for (auto& [key, one] : groups_) {
        while (!one.idle.empty()) {
            retire_oldest(one, "the runner is shutting down");
        }
    }
    rebalance();
}

demand pool::demand_of(const group& one) const {
    return {.reusable = one.key->reusable,
            .waiting = one.waiting.size(),
            .starting = one.starting,
            .idle = one.idle.size(),
            .leased = one.leased,
            .resetting = one.resetting,
            .spares = closed_ || one.failed ? 0 : std::max(one.prewarm, one.learned)};
}

pool::claim* pool::first_unsupplied(const group& one) const {
    const auto now = demand_of(one);
    return now.missing_for_runs() == 0 ? nullptr
                                       : std::next(one.waiting.begin(), static_cast<long>(now.supply()))->second;
}

pool::claim* pool::first_unsupplied() const {
    claim* first = nullptr;
    for (const auto& [key, one] : groups_) {
        auto* candidate = first_unsupplied(one);
        if (candidate != nullptr && (first == nullptr || candidate->order < first->order)) {
            first = candidate;
        }
    }
    return first;
}

void pool::rebalance() {
    hand_out();
    begin_starts();
    make_room();
    begin_removals();
    forget_unused_groups();
    if (!groups_.empty() && !closed_ && !std::exchange(expiry_scheduled_, true)) {
        const auto interval = std::clamp<clock::duration>(settings_.idle_timeout / 4, 10ms, 5s);
        post_later(strand_, interval, [weak = weak_from_this()] {
            if (const auto self = weak.lock()) {
                self->expire_idle();
            }
        });
    }
    if (closed_ && empty()) {
        stragglers_->close();
    }
    metrics_->update([&](stats& all) { all.containers = counts_; });
    watchers_.notify();
}

void pool::hand_out() {
    // In a full pool a busy key would keep its containers for ever. So one that frees up while an earlier run of
    // another key has none coming stays idle, for `make_room` to evict.
    const auto* starved = full() && counts_.removing == 0 ? first_unsupplied() : nullptr;
    for (auto& [key, one] : groups_) {
        while (!one.idle.empty() && !one.waiting.empty()) {
            auto& first = *one.waiting.begin()->second;
            if (starved != nullptr && starved->order < first.order) {
                break;
            }
            first.link = std::move(one.idle.back().link);
            first.was_idle = clock::now() - one.idle.back().since;
            first.wake->notify();
            one.idle.pop_back();
            one.waiting.erase(one.waiting.begin());
            ++one.leased;
            --counts_.idle;
            ++counts_.busy;
        }
    }
}

void pool::begin_starts() {
    const auto has_room = [&] { return counts_.starting < most_.starting && !full(); };
    const auto begin = [&](group& one, bool spare) {
        ++one.starting;
        ++counts_.starting;
        spawn(strand_, start(shared_from_this(), &one, spare));
    };
    while (auto* first = has_room() ? first_unsupplied() : nullptr) {
        begin(*first->member_of, false);
    }
    for (auto& [key, one] : groups_) {
        while (has_room() && demand_of(one).missing_in_all() > 0) {
            begin(one, true);
        }
    }
}

void pool::make_room() {
    if (!full()) {
        return;
    }
    std::size_t missing = 0;
    for (const auto& [key, one] : groups_) {
        missing += demand_of(one).missing_for_runs();
    }
    while (counts_.idle > 0 && counts_.removing < std::min(missing, most_.starting)) {
        const auto idle_since = [](const auto& entry) {
            return entry.second.idle.empty() ? clock::time_point::max() : entry.second.idle.front().since;
        };
        auto& least_used = std::ranges::min_element(groups_, {}, idle_since)->second;
        least_used.learned = 0;
        retire_oldest(least_used, "the pool is full");
        metrics_->update([](stats& all) { ++all.containers_evicted; });
    }
    // What was held back for an eviction, and not needed for it, is free again.
    hand_out();
}

void pool::begin_removals() {
    while (!doomed_.empty() && counts_.removing - doomed_.size() < 2 * most_.starting) {
        spawn(strand_, remove(shared_from_this(), std::move(doomed_.front())));
        doomed_.pop_front();
    }
}

void pool::forget_unused_groups() {
    const auto now = clock::now();
    std::erase_if(groups_, [&](const auto& entry) {
        const auto& one = entry.second;
        const bool in_use = !one.waiting.empty() || demand_of(one).supply() + one.leased > 0;
        const bool remembered = one.ever_started > 0 && now - one.last_request < settings_.idle_timeout;
        return !in_use && (closed_ || (one.prewarm == 0 && !remembered));
    });
}

void pool::expire_idle() {
    expiry_scheduled_ = false;
    const auto now = clock::now();
    for (auto& [key, one] : groups_) {
        if (now - one.last_request >= settings_.idle_timeout) {
            one.learned = 0;
        }
        while (!one.idle.empty()) {
            if (one.idle.front().link->age() >= settings_.lifetime) {
                retire_oldest(one, "its lifetime is over");
            } else if (one.idle.size() > one.prewarm && now - one.idle.front().since >= settings_.idle_timeout) {
                retire_oldest(one, "it is not needed");
                one.learned = std::min(one.learned, one.idle.size());
            } else {
                break;
            }
        }
    }
    rebalance();
}

void pool::shelve(group& one, std::shared_ptr<guest_connection> link) {
    if (closed_) {
        retire(one, std::move(link), "the runner is shutting down");
    } else {
        one.idle.push_back({std::move(link), clock::now()});
        ++counts_.idle;
    }
}

void pool::retire_oldest(group& one, std::string_view why) {
    retire(one, std::move(one.idle.front().link), why);
    one.idle.pop_front();
    --counts_.idle;
}

void pool::retire(const group& one, std::shared_ptr<guest_connection> link, std::string_view why) {
    log_.debug("removing " + link->name() + ": " + std::string{why});
    doomed_.push_back({one.key->from, std::move(link)});
    ++counts_.removing;
}

awaitable<void> pool::start(std::shared_ptr<pool> self, group* one, bool spare) {
    if (spare) {
        // A start keeps the CPUs busy, so a short command in the container that this one replaces goes first.
        co_await sleep_for(20ms);
    }
    container_starter::order wanted{
        one->key->from.get(), one->key->spec, one->key->reusable, spare,
        [&self, one](auto unfit) { self->retire(*one, std::move(unfit), "it did not start properly"); }};
    std::shared_ptr<guest_connection> link;
    try {
        link = co_await self->starter_.start(std::move(wanted));
        one->failed.reset();
    } catch (const std::exception& thrown) {
        one->failed = failure::from(thrown, errc::start_failed);
    }
    --one->starting;
    --self->counts_.starting;
    if (link) {
        self->log_.debug("started " + link->name());
        self->metrics_->update([](stats& all) { ++all.containers_started; });
        ++one->ever_started;
        self->shelve(*one, std::move(link));
    } else if (one->failed) {
        self->log_.warn(one->failed->what());
        // One run fails for each failed start, so a key that cannot start does not try for ever.
        if (self->first_unsupplied(*one) != nullptr) {
            auto& first = *one->waiting.extract(one->waiting.begin()).mapped();
            first.failed = one->failed;
            first.member_of = nullptr;
            first.wake->notify();
        }
    }
    self->rebalance();
}

awaitable<void> pool::await_reset(std::shared_ptr<pool> self, group* one, std::shared_ptr<guest_connection> link) {
    const auto answer = co_await link->receive(protocol::frame_type::reset_done, after(5s));
    const auto reset = answer ? protocol::decode<protocol::reset_done>(*answer) : std::nullopt;
    --one->resetting;
    --self->counts_.busy;
    if (!reset || !reset->doubt.empty()) {
        self->retire(*one, std::move(link), reset ? one_line(reset->doubt) : "it did not confirm its reset");
    } else if (link->age() >= self->settings_.lifetime) {
        self->retire(*one, std::move(link), "its lifetime is over");
    } else {
        self->shelve(*one, std::move(link));
    }
    self->rebalance();
}

awaitable<void> pool::remove(std::shared_ptr<pool> self, doomed_container one) {
    const auto end = co_await one.link->close();
    if (!end.gone) {
        self->log_.warn("could not confirm the removal of " + one.link->name() + ": " + end.message);
    }
    if (!end.gone || end.may_reappear) {
        self->stragglers_->add(one.from, one.link->name(), end.gone);
    }
    --self->counts_.removing;
    self->rebalance();
}

} // namespace cofferdam
