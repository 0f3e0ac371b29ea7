// What the container starter learns is bounded in time and size, and corrects itself.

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

TEST_CASE("cached volumes belong to one build of an image, and expire") {
    volume_cache cache;
    const clock::time_point now;
    cache.update("tag", "first", {"/a"}, now);
    cache.update("tag", "first", {"/b"}, now + 1s);
    cache.update("tag", "", {"/of-an-unknown-build"}, now + 1s);
    CHECK((cache.find("tag", now + 1s).value().folders == std::set<std::string>{"/a", "/b"}));
    CHECK_FALSE(cache.find("tag", now + volume_cache::lifetime));

    cache.update("tag", "second", {"/c"}, now);
    CHECK(cache.find("tag", now).value().image_id == "second");
    CHECK((cache.find("tag", now).value().folders == std::set<std::string>{"/c"}));
    cache.update("tag", "third", {}, now);
    CHECK_FALSE(cache.find("tag", now));
}

TEST_CASE("the volume cache drops its oldest image when it is full, and holds no image with too many volumes") {
    volume_cache cache;
    clock::time_point now;
    std::vector<std::string> folders;
    for (std::size_t i = 0; i <= volume_cache::max_images; ++i) {
        now += 1ms;
        cache.update(std::to_string(i), "id", {"/data"}, now);
        folders.push_back('/' + std::to_string(i));
    }
    CHECK_FALSE(cache.find("0", now));
    CHECK(cache.find("1", now));
    cache.update("1", "id", folders, now);
    CHECK_FALSE(cache.find("1", now));
}
