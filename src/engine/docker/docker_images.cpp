// The members of `docker_engine` that implement `image_store`.

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/child_process.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/docker/errors.hpp"
#include "engine/docker/image_build.hpp"
#include "engine/image_transfer.hpp"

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
    auto command = client_command();
    command.insert(command.end(), {"pull", "--", name});
    return run_image_transfer(op, std::move(command), pull_timeout_, std::move(on_progress), not_pulled(name));
}

awaitable<void> docker_engine::build_image(operation& op, const options& config, std::string name, std::string base,
                                           std::string& log) {
    return run_image_build(op, image_build_command(config, name, base), log);
}

awaitable<std::string> docker_engine::import_image(operation& /*op*/, image_source /*source*/,
                                                   line_handler /*on_progress*/) {
    throw failure{errc::invalid_request,
                  "only the oci engine imports images; pass '--engine oci', or use 'docker load'"};
}

awaitable<void> docker_engine::remove_image_name(std::string /*name*/) {
    throw failure{errc::invalid_request,
                  "only the oci engine removes images; pass '--engine oci', or use 'docker rmi'"};
}

awaitable<std::string> docker_engine::save_root(std::string container_name, snapshot_plan plan,
                                                clock::time_point deadline) {
    if (dialect() == client_dialect::podman_socket) {
        throw failure{errc::invalid_request, "saving a root on Podman needs its own client; use '--docker podman'"};
    }
    plan.container_name = container_name;
    plan.container_json = co_await inspect("container", container_name, deadline);
    // The container is asked for its image, because the name that it was started by may have moved since.
    const auto base_id = text_of(member(parse_json(plan.container_json), "Image"));
    plan.base_json = co_await inspect("image", base_id, deadline);
    plan.origin.created = std::chrono::system_clock::now();
    program flatten;
    if (dialect() == client_dialect::docker && must_flatten(plan)) {
        flatten.argv = docker_flatten_command(plan, client_command());
    }
    auto saving = flatten.argv.empty() ? commit(std::move(plan), deadline) : run_program(flatten, deadline);
    const auto id = co_await std::move(saving);
    co_return with_digest_algorithm(one_line(id));
}

awaitable<std::string> docker_engine::save_snapshot(std::string container_name, std::string name,
                                                    std::optional<std::string> home) {
    snapshot_plan plan;
    plan.origin.name = std::move(name);
    if (!home) {
        co_return co_await save_root(std::move(container_name), std::move(plan), after(snapshot_timeout_));
    }
    // The engine cannot copy into the sandbox's own container, because the sources of some of its mounts are gone.
    const auto root = co_await save_for_fork(std::move(container_name), true);
    const auto identity = new_identity(owner_);
    std::string id;
    std::exception_ptr thrown;
    try {
        id = co_await save_with_home(root, *std::move(home), identity, std::move(plan));
    } catch (...) {
        thrown = std::current_exception();
    }
    co_await remove(identity.name);
    co_await release_fork(root);
    if (thrown) {
        std::rethrow_exception(thrown);
    }
    co_return id;
}

awaitable<std::string> docker_engine::save_with_home(std::string base, std::string home, container_identity identity,
                                                     snapshot_plan plan) {
    const auto deadline = after(snapshot_timeout_);
    container_spec spec;
    spec.image = std::move(base);
    spec.command = {guest_file("guest")};
    spec.working_directory = "/";
    spec.hardening.read_only_root = false;
    adapt(spec);
    co_await create_container(spec, identity, deadline);
    home = make_archive({{std::string{saved_home_file.substr(1)}, home}});
    co_await copy_into(identity.name, "/", std::move(home), deadline);
    plan.may_flatten = false;
    co_return co_await save_root(identity.name, std::move(plan), deadline);
}

awaitable<std::vector<stored_image>> docker_engine::list_snapshots() {
    const auto listed = co_await list_labelled_images(std::string{snapshot_label}, after(start_timeout_));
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
        const auto answer = co_await inspect("image", id, after(start_timeout_));
        co_await delete_image(std::move(id), after(snapshot_timeout_));
        co_await free_forks_from(parse_parent_image(answer));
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
