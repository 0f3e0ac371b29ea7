// How a service shares its runner between tenants, on a clock that the test moves.

#include "service/result_cache.hpp"
#include "service/tenant_scheduler.hpp"

#include <doctest/doctest.h>

#include <list>

using namespace cofferdam;
using namespace std::chrono_literals;

namespace {

struct manual_time final : simulated_time {
    [[nodiscard]] clock::time_point now() const noexcept override { return current; }
    void call_at(clock::time_point /*time*/, std::function<void()> /*action*/) override {}

    clock::time_point current{1h};
};

struct shared_runner {
    struct run {
        request settings;
        admission::entry entry;
    };

    explicit shared_runner(admission::limits capacity = {32, 32UL << 30U, 100})
        : scheduler(std::make_shared<service::tenant_scheduler>(tenants, capacity)), queue(capacity, scheduler) {
        tenants.cores = 2;
    }

    run& submit(const request& settings, int count = 1) {
        for (; count > 0; --count) {
            auto& added = runs.emplace_back();
            added.settings = settings;
            added.entry.id = runs.size();
            added.entry.settings = &added.settings.values();
            added.entry.on_change = [] {};
            queue.enter(added.entry);
        }
        return runs.back();
    }

    void wait(std::chrono::milliseconds duration) {
        for (const auto end = time.current + duration; time.current < end;) {
            time.current += 50ms;
            queue.admit_all_that_fit();
        }
    }

    std::size_t running(const std::string& tenant) { return tenants.by_name[tenant].stats.running; }

    manual_time time;
    service::tenant_table tenants;
    std::shared_ptr<service::tenant_scheduler> scheduler;
    std::list<run> runs;
    admission queue;
};

request of(const std::string& tenant) {
    return request{}.tenant(tenant);
}

} // namespace

TEST_CASE("a service's only tenant gets every place, and one of several leaves room") {
    for (const auto& [with_keys, expected] : {std::pair{1UL, 32UL}, {2UL, 24UL}}) {
        shared_runner service;
        service.tenants.with_keys = with_keys;
        service.submit(of("a"), 50);
        service.wait(10s);
        CHECK(service.running("a") == expected);
    }
}

TEST_CASE("tenants that all want more leave room for a newcomer, in places and in memory") {
    for (const auto memory : {1UL << 20U, 4UL << 30U}) {
        shared_runner service;
        service.tenants.with_keys = 3;
        service.submit(of("a").memory(memory), 40);
        service.wait(10s);
        service.submit(of("b").memory(memory), 40);
        service.wait(10s);
        CHECK(service.submit(of("c").memory(memory)).entry.state == admission::state::admitted);
    }
}

TEST_CASE("a tenant's run that does not fit holds no other tenant up") {
    shared_runner service{{32, 2UL << 30U, 100}};
    auto& small = service.submit(of("a"));
    const auto& large = service.submit(of("b").memory(2UL << 30U));
    auto& later = service.submit(of("c"));
    CHECK(later.entry.state == admission::state::admitted);
    service.queue.leave(small.entry);
    service.queue.leave(later.entry);
    CHECK(large.entry.state == admission::state::admitted);
}

TEST_CASE("while another tenant is active, a tenant starts runs only on its part of the cores") {
    shared_runner service;
    auto& quiet = service.submit(of("quiet"));
    service.queue.leave(quiet.entry);
    auto& first = service.submit(of("flood"));
    service.submit(of("flood"), 60);
    CHECK(service.running("flood") == 1);
    service.queue.leave(first.entry);
    CHECK(service.running("flood") == 1);
    service.wait(250ms);
    CHECK(service.running("flood") == 2);
    service.wait(1750ms);
    CHECK(service.running("flood") == 16);
}

TEST_CASE("a priority counts only within its tenant, and a full queue sheds the longest backlog") {
    shared_runner service{{1, 1UL << 30U, 3}};
    auto& first = service.submit(of("a"));
    auto& low = service.submit(of("a"));
    auto& high = service.submit(of("a").priority(9));
    auto& shed = service.submit(of("a"));
    auto& other = service.submit(of("b"));
    CHECK(shed.entry.state == admission::state::rejected);
    for (auto* expected : {&first, &other, &high, &low}) {
        CHECK(expected->entry.state == admission::state::admitted);
        service.queue.leave(expected->entry);
    }
}

TEST_CASE("the cache of compiled programs drops what is old, and what was used longest ago") {
    manual_time time;
    service::result_cache cache{3UL << 20U};
    const auto program = std::make_shared<result>();
    program->files["test"].resize(1UL << 20U);
    cache.add("a", program, after(1min));
    cache.add("b", program, after(1min));
    CHECK(cache.find("a") == program);
    cache.add("c", program, after(2min));
    CHECK(cache.find("b") == nullptr);
    CHECK(cache.find("a") == program);
    time.current += 1min;
    CHECK(cache.find("a") == nullptr);
    CHECK(cache.find("c") == program);
}
