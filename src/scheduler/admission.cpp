#include "scheduler/admission.hpp"

#include "posix/cores.hpp"

#include <algorithm>

#include <unistd.h>

namespace cofferdam {
namespace {

std::uint64_t memory_of(const ticket& run) {
    return run.settings->memory.value_or(0);
}

} // namespace

std::size_t default_running_limit() {
    return 16 * usable_cores();
}

std::uint64_t local_memory() {
    return static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

void admission::enter(entry& run) {
    run.state = state::queued;
    ++queued_;
    scheduler_->enqueue(run);
    admit_all_that_fit();
    if (queued_ > max_.queued) {
        const auto* selected = scheduler_->shed();
        take_from_queue(selected != nullptr ? *selected : run, state::rejected);
        admit_all_that_fit();
    }
}

void admission::leave(entry& run) {
    if (run.state == state::queued) {
        take_from_queue(run, state::outside);
    } else if (run.state == state::admitted) {
        run.state = state::outside;
        --running_;
        reserved_ -= memory_of(run);
        scheduler_->finish(run);
    }
    admit_all_that_fit();
}

void admission::set_max_memory(std::uint64_t bytes) {
    max_.memory = bytes;
    admit_all_that_fit();
}

void admission::report(const entry& run, const result& outcome) {
    if (run.state == state::admitted) {
        scheduler_->observe_result(run, outcome);
    }
}

void admission::report(const entry& run, const sandbox_usage& total) {
    if (run.state == state::admitted) {
        scheduler_->observe_usage(run, total);
    }
}

void admission::admit_all_that_fit() {
    wake_time_ = std::chrono::steady_clock::time_point::max();
    while (queued_ > 0 && running_ < max_.running) {
        const auto* selected = scheduler_->next();
        if (selected == nullptr) {
            wake_time_ = scheduler_->next_wake_time();
            return;
        }
        // Nobody overtakes a run that waits for memory, or a large one would wait for ever. One that was queued
        // before the limit fell below its size runs alone.
        if (running_ > 0 && memory_of(*selected) > max_.memory - std::min(reserved_, max_.memory)) {
            return;
        }
        ++running_;
        reserved_ += memory_of(*selected);
        take_from_queue(*selected, state::admitted);
    }
}

void admission::take_from_queue(const ticket& run, state next) {
    // Schedulers only ever see the tickets of entries, and see them as constant.
    auto& admission_entry = const_cast<entry&>(static_cast<const entry&>(run));
    --queued_;
    admission_entry.state = next;
    admission_entry.rank = next == state::admitted ? ++admitted_ : 0;
    scheduler_->dequeue(run, next == state::admitted);
    admission_entry.on_change();
}

} // namespace cofferdam
