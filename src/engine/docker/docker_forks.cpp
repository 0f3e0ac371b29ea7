// The members of `docker_engine` that keep the images of forks. Each is a commit without a name, and has its owner's
// labels.

#include "base/json.hpp"
#include "engine/docker/docker_engine.hpp"

#include <set>

namespace cofferdam {

awaitable<std::string> docker_engine::save_for_fork(std::string container_name, bool has_writable_root) {
    const auto deadline = after(snapshot_timeout_);
    if (!has_writable_root) {
        const auto answer = co_await inspect("container", std::move(container_name), deadline);
        co_return with_digest_algorithm(text_of(member(parse_json(answer), "Image")));
    }
    if (!std::exchange(has_forked_, true)) {
        co_await remove_unused();
    }
    snapshot_plan plan;
    plan.fork_owner = new_identity(owner_);
    auto id = co_await save_root(std::move(container_name), std::move(plan), deadline);
    forks_in_use_.insert(id);
    co_return id;
}

awaitable<void> docker_engine::release_fork(std::string id) {
    if (forks_in_use_.erase(id) > 0) {
        released_forks_.insert(id);
        co_await free_forks_from(std::move(id));
    }
}

awaitable<void> docker_engine::free_forks_from(std::string id) {
    try {
        while (!id.empty()) {
            const auto answer = co_await inspect("image", id, after(stop_timeout_));
            const auto owner = parse_fork_owner(answer);
            const bool is_abandoned =
                owner && is_leftover({*owner, "exited"}, owner_, std::chrono::system_clock::now());
            if (!is_abandoned && !released_forks_.contains(id)) {
                break;
            }
            co_await delete_image(id, after(snapshot_timeout_));
            released_forks_.erase(id);
            id = parse_parent_image(answer);
        }
    } catch (const std::exception&) {
        // A container or a later image needs this one, and it is tried again when that goes.
        co_return;
    }
}

awaitable<void> docker_engine::remove_unused() {
    const auto listed = co_await list_labelled_images(std::string{snapshot_label} + '=', after(start_timeout_));
    const std::set<std::string> ids(listed.begin(), listed.end());
    for (const auto& id : ids) {
        co_await free_forks_from(with_digest_algorithm(id));
    }
}

} // namespace cofferdam
