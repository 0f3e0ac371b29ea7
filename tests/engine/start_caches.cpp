// What the container starter learns is bounded, and corrects itself.

#include "engine/start_caches.hpp"

#include <doctest/doctest.h>

using namespace cofferdam;
using namespace std::chrono_literals;

TEST_CASE("mounts that have failed are tried again by one start at a time, at growing but bounded intervals") {
    mount_backoff mounts;
    clock::time_point now;
    CHECK(mounts.claim_attempt(now));
    for (const auto interval : {30s, 60s, 120s, 240s, 480s, 900s, 900s}) {
        mounts.record_failure(now);
        CHECK_FALSE(mounts.claim_attempt(now + interval - 1s));
        now += interval;
        CHECK(mounts.claim_attempt(now));
        CHECK_FALSE(mounts.claim_attempt(now));
    }
    mounts.record_success();
    CHECK(mounts.claim_attempt(now));
    CHECK(mounts.claim_attempt(now));
    mounts.record_failure(now);
    CHECK(mounts.claim_attempt(now + mount_backoff::first_interval));
}

TEST_CASE("a cached plan belongs to one build of an image, and to one user") {
    image_plan_cache cache;
    auto spec = make_spec({}, std::nullopt);
    cache.store(spec, {"first", {"/a", "/b"}});
    CHECK((cache.find(spec).value().volumes == std::set<std::string>{"/a", "/b"}));
    cache.store(spec, {"second", {"/c"}});
    CHECK(cache.find(spec).value().image_id == "second");
    CHECK((cache.find(spec).value().volumes == std::set<std::string>{"/c"}));
    CHECK_FALSE(cache.find(make_spec(request::script({}).user("nobody").values(), std::nullopt)));
    cache.store(spec, {"", {"/of-an-unknown-build"}});
    CHECK_FALSE(cache.find(spec));
}

TEST_CASE("the cache drops its oldest plan when it is full, and holds none with too many volumes") {
    image_plan_cache cache;
    const auto spec_of = [](std::size_t number) {
        return make_spec(request::script({}).image(std::to_string(number)).values(), std::nullopt);
    };
    std::set<std::string> folders;
    for (std::size_t i = 0; i <= image_plan_cache::max_plans; ++i) {
        cache.store(spec_of(i), {"id", {"/data"}});
        folders.insert('/' + std::to_string(i));
    }
    CHECK_FALSE(cache.find(spec_of(0)));
    CHECK(cache.find(spec_of(1)));
    cache.store(spec_of(1), {"id", folders});
    CHECK_FALSE(cache.find(spec_of(1)));
}
