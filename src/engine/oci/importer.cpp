#include "engine/oci/importer.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "engine/image_name.hpp"
#include "engine/image_transfer.hpp"
#include "engine/oci/platform.hpp"

#include <algorithm>

namespace cofferdam::oci {
namespace {

using namespace std::placeholders;

/// As Docker does, skopeo may use plain HTTP for a registry on this machine, and for no other.
bool is_on_loopback(const std::string& name) {
    const auto host = name.substr(0, std::min(name.find(':'), name.find('/')));
    return contains(name, "/") && (host == "localhost" || (host.starts_with("127.") &&
                                                           host.find_first_not_of("0123456789.") == std::string::npos));
}

/// skopeo refuses to work without a signature policy. One that the machine or the account has still applies.
bool has_signature_policy() {
    const char* home = std::getenv("HOME");
    const auto own = std::string{home != nullptr ? home : ""} + "/.config/containers/policy.json";
    return ::access("/etc/containers/policy.json", F_OK) == 0 || ::access(own.c_str(), F_OK) == 0;
}

void choose_images(std::vector<archived_image>& images, const std::string& name) {
    if (!name.empty()) {
        const auto lacks_name = [&](const archived_image& image) {
            return std::ranges::none_of(image.names, [&](const auto& own) { return same_image_name(own, name); });
        };
        if (images.size() > 1 && (std::erase_if(images, lacks_name), images.empty())) {
            throw std::runtime_error{"it has several images, and none is named " + quote(name)};
        }
        images.resize(1);
        images.front().names = {name};
    }
    for (const auto& image : images) {
        if (image.names.empty()) {
            throw std::runtime_error{"it has an image without a name, so give one"};
        }
        for (const auto& own : image.names) {
            if (!is_valid_image_name(own) || own.starts_with("sha256:") || shortest_image_name(own).size() > NAME_MAX) {
                throw std::runtime_error{"the store cannot have an image named " + quote(own)};
            }
        }
    }
}

} // namespace

awaitable<std::string> importer::from_archive(std::string path, std::string name) {
    co_await helper_.with_work_folder(std::bind(&importer::read_archive, this, _1, path, name));
    co_return id_;
}

awaitable<std::string> importer::from_engine(std::string name) {
    program ask;
    ask.argv = {config_.docker_program};
    if (!config_.docker_host.empty()) {
        ask.argv.push_back("--host=" + config_.docker_host);
    }
    auto save = ask.argv;
    name.erase(0, name.starts_with("sha256:") ? name.find(':') + 1 : 0);
    const bool is_id = name.size() >= 12 && name.find_first_not_of("0123456789abcdef") == std::string::npos;
    // Without a tag, Docker would save every tag of the repository.
    const auto tagged = is_id ? name : with_default_tag(name);
    save.insert(save.end(), {"save", "--output=", "--", tagged});
    ask.argv.insert(ask.argv.end(), {"image", "inspect", "--format={{.Id}}", "--", tagged});
    const auto id_in_answer = [](const std::string& answer) { return one_line(answer.substr(answer.find(':') + 1)); };
    const bool is_there = co_await is_up_to_date(name, ask, id_in_answer);
    if (!is_there) {
        const failure refusal{errc::import_failed, "the image " + quote(name) + " was not imported"};
        on_progress_("reading it from " + config_.docker_program);
        co_await helper_.with_work_folder(std::bind(&importer::fetch, this, _1, save, save.size() - 3, name, refusal));
    }
    co_return id_;
}

awaitable<std::string> importer::from_registry(std::string name) {
    std::vector<std::string> copy;
    const std::function<void()> find_skopeo = [&] {
        copy = {find_program("skopeo"), has_signature_policy() ? "--insecure-policy=false" : "--insecure-policy"};
    };
    co_await offload(find_skopeo);
    if (copy.front().empty()) {
        throw std::runtime_error{"the oci engine pulls with skopeo, which is not installed. Run 'sudo apt-get install "
                                 "skopeo', or import an archive with 'cofferdam image import --archive FILE'"};
    }
    // skopeo takes no tag together with a digest.
    const auto digest = name.find('@');
    const auto source =
        "docker://" + (digest == std::string::npos ? name : std::string{repository_of(name)} + name.substr(digest));
    program ask;
    ask.argv = {copy.front(), "inspect", "--raw", "--config", source};
    copy.emplace_back("copy");
    if (is_on_loopback(name)) {
        ask.argv.insert(ask.argv.end() - 1, "--tls-verify=false");
        copy.emplace_back("--src-tls-verify=false");
    }
    copy.insert(copy.end(), {source, "dir:"});
    const bool is_there = co_await is_up_to_date(name, ask, id_of_configuration);
    if (!is_there) {
        co_await helper_.with_work_folder(
            std::bind(&importer::fetch, this, _1, copy, copy.size() - 1, name, not_pulled(name)));
    }
    co_return id_;
}

awaitable<bool> importer::is_up_to_date(std::string name, program ask,
                                        std::function<std::string(std::string)> id_in_answer) {
    std::optional<image_record> known;
    const std::function<void()> look_up = [&] { known = images_.find(name); };
    co_await offload(look_up);
    if (!known) {
        co_return false;
    }
    try {
        auto answer = co_await run_program(ask, after(std::min(config_.pull_timeout, 2 * config_.probe_timeout)));
        id_ = id_in_answer(std::move(answer));
    } catch (const std::exception&) {
        // The transfer will meet the same fault, and report it.
        co_return false;
    }
    if (id_ == known->id) {
        on_progress_("it is up to date");
    }
    co_return id_ == known->id;
}

awaitable<void> importer::fetch(const work_folder& folder, std::vector<std::string> command, std::size_t output,
                                std::string name, failure on_failure) {
    command[output] += folder / "archive";
    co_await run_image_transfer(op_, command, config_.pull_timeout, on_progress_, on_failure);
    co_await read_archive(folder, folder / "archive", name);
}

awaitable<void> importer::read_archive(const work_folder& folder, std::string path, std::string name) {
    std::vector<archived_image> found;
    const std::function<void()> read = [&] { found = read_image_archive(path, folder / "uncompressed", stop_); };
    co_await until_cancelled(offload(read, effort::bulk));
    choose_images(found, name);
    for (const auto& image : found) {
        co_await helper_.with_work_folder(std::bind(&importer::add_image, this, _1, std::cref(image)));
    }
}

awaitable<void> importer::add_image(const work_folder& holder, const archived_image& image) {
    const auto& store = images_.store();
    std::size_t number = 0;
    for (const auto& id : image.record.layers) {
        const auto layer = "layer " + std::to_string(++number) + " of " + std::to_string(image.record.layers.size());
        bool is_held = false;
        const std::function<void()> hold = [&] {
            const auto locked = store.lock_for_reading();
            is_held = store.try_hold(holder, id);
        };
        co_await offload(hold);
        on_progress_(is_held ? layer + " is in the store" : "unpacking " + layer);
        // Other images share the layer by its digest, so an archive must not be able to lie about that.
        const std::function<void(filetree::node_sink&)> produce = [&](filetree::node_sink& sink) {
            if (read_layer(image.layers.at(id), sink, stop_) != id) {
                throw std::runtime_error{layer + " does not have the digest that the image gives for it"};
            }
        };
        if (!is_held) {
            co_await until_cancelled(helper_.unpack_layer(holder, id, produce));
        }
    }
    catalogue::garbage replaced;
    const std::function<void()> publish = [&] { replaced = images_.publish(holder, image.record, image.names); };
    co_await offload(publish, effort::bulk);
    co_await helper_.release_all(replaced);
    id_ = image.record.id;
    on_progress_("stored as " + join(image.names));
}

awaitable<void> importer::until_cancelled(awaitable<void> work) {
    const background_task task{op_.strand(), std::move(work)};
    co_await wait_until(task.changes(), op_.changes(), [&] { return task.done() || op_.cancelled(); });
    stop_ = op_.cancelled();
    co_await wait_until(task.changes(), [&] { return task.done(); });
    op_.throw_if_cancelled();
    co_await task.join();
}

} // namespace cofferdam::oci
