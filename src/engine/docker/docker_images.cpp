// The members of `docker_engine` that implement `image_store`.

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/docker/errors.hpp"
#include "engine/docker/image_build.hpp"
#include "engine/docker/image_pull.hpp"

#include <set>

namespace cofferdam {

awaitable<std::optional<stored_image>> docker_engine::find_image(std::string name) {
    const auto invalid = "the image name " + quote(name) + " is not valid";
    // In the path of a request to the API, these would lead to another resource.
    if (contains(name, "//") || contains(name, "/.") || name.ends_with('/')) {
        throw failure{errc::invalid_request, invalid};
    }
    try {
        const auto answer = co_await inspect("image", name, after(start_timeout_));
        co_return parse_docker_image(answer);
    } catch (const std::exception& thrown) {
        const auto error = classify_docker_error(thrown, docker_error::image_missing);
        if (error == docker_error::image_name_invalid) {
            throw failure{errc::invalid_request, invalid + ": " + thrown.what()};
        }
        if (error != docker_error::image_missing) {
            throw;
        }
    }
    co_return std::nullopt;
}

awaitable<void> docker_engine::pull_image(operation& op, std::string name, line_handler on_progress) {
    return run_image_pull(op, client_command(), std::move(name), pull_timeout_, std::move(on_progress));
}

awaitable<void> docker_engine::build_image(operation& op, const options& config, std::string name, std::string base,
                                           std::string& log) {
    return run_image_build(op, image_build_command(config, name, base), log);
}

awaitable<std::string> docker_engine::save_snapshot(std::string container_name, std::string name) {
    if (dialect() == client_dialect::podman_socket) {
        throw failure{errc::invalid_request, "a snapshot on Podman needs its own client; use '--docker podman'"};
    }
    const auto deadline = after(snapshot_timeout_);
    snapshot_plan plan;
    plan.container_name = container_name;
    plan.container_json = co_await inspect("container", container_name, deadline);
    // The container is asked for its image, because the name that it was started by may have moved since.
    const auto base_id = text_of(member(parse_json(plan.container_json), "Image"));
    plan.base_json = co_await inspect("image", base_id, deadline);
    plan.origin = {std::move(name), std::chrono::system_clock::now()};
    const auto id = co_await commit(std::move(plan), deadline);
    // Podman leaves the algorithm out.
    co_return contains(id, ":") ? id : "sha256:" + id;
}

awaitable<std::vector<stored_image>> docker_engine::list_snapshots() {
    const auto listed = co_await list_labelled_images(after(start_timeout_));
    const std::set<std::string> ids(listed.begin(), listed.end());
    std::vector<stored_image> snapshots;
    for (const auto& id : ids) {
        auto image = co_await find_image(id);
        if (image && image->snapshot) {
            snapshots.push_back(*std::move(image));
        }
    }
    co_return snapshots;
}

awaitable<bool> docker_engine::remove_image(std::string id) {
    try {
        co_await delete_image(std::move(id), after(snapshot_timeout_));
    } catch (const std::exception& thrown) {
        const auto error = classify_docker_error(thrown, docker_error::image_missing, docker_error::image_in_use);
        if (error == docker_error::image_in_use) {
            co_return false;
        }
        if (error != docker_error::image_missing) {
            throw;
        }
    }
    co_return true;
}

} // namespace cofferdam
