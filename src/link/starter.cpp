#include "link/starter.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace cofferdam {
namespace {

void add_scratch(container_spec& spec, const std::vector<std::string>& folders) {
    for (const auto& folder : folders) {
        if (std::ranges::count(spec.scratch, folder) == 0 &&
            !(spec.workspace && within(folder, spec.workspace_mount))) {
            spec.scratch.push_back(folder);
        }
    }
}

} // namespace

starter::starter(executor strand, const options& settings)
    : strand_(std::move(strand)), start_timeout_(settings.start_timeout), stop_timeout_(settings.stop_timeout),
      lifetime_(settings.pool.lifetime), most_connections_(settings.network.max_connections),
      offer_channel_(settings.direct_channel) {}

protocol::setup starter::make_setup(const order& wanted) const {
    const auto& spec = wanted.spec;
    protocol::setup setup;
    if (wanted.from->isolates()) {
        setup.workspace = spec.workspace_mount;
    } else if (spec.workspace) {
        setup.workspace = spec.workspace->path;
    }
    setup.workspace_writable = spec.workspace && !spec.workspace_read_only;
    setup.scratch = spec.scratch;
    setup.reusable = wanted.reusable;
    setup.channel = spec.channel.empty() ? "" : channel_mount;
    setup.api_bridge = spec.api_bridge;
    setup.proxy = spec.proxy;
    setup.most_connections = most_connections_;
    setup.warm_up = wanted.warm_up;
    // The pool retires it well before.
    setup.lifetime_ms = static_cast<std::uint64_t>((lifetime_ + std::chrono::minutes{1}).count());
    return setup;
}

failure starter::too_late() const {
    return {errc::start_timeout, "the container did not start within " + to_text(start_timeout_)};
}

awaitable<std::shared_ptr<guest_link>> starter::start(order wanted) {
    const auto deadline = after(start_timeout_);
    if (const auto known = volumes_.find(wanted.spec.image); known != volumes_.end()) {
        add_scratch(wanted.spec, known->second);
    }
    // One try may find the channel unusable, one the guest missing, and one the image's volumes.
    std::string words = "its mounts are not the ones that were asked for";
    for (int tries = 0; tries < 4; ++tries) {
        std::optional<channel_offer> offer;
        wanted.spec.channel = offer_channel_ && wanted.from->mounts_local_paths() ? offer.emplace().path() : "";
        const auto attempt = clock::now();
        std::shared_ptr<container> box;
        try {
            box = co_await wanted.from->start(wanted.spec, deadline);
        } catch (const std::exception&) {
            if (clock::now() < deadline) {
                throw;
            }
            throw too_late();
        }
        auto link = std::make_shared<guest_link>(strand_, std::move(box), stop_timeout_);
        link->queue(make_setup(wanted));
        const auto answer = co_await link->receive(protocol::frame_type::hello, deadline);
        if (!answer && clock::now() >= deadline) {
            wanted.discard(link);
            throw too_late();
        }
        const auto hello = answer ? protocol::decode<protocol::hello>(*answer) : std::nullopt;
        if (!hello) {
            const auto end = co_await link->close();
            words = end.words;
            if (contains(words, channel_offer::path_prefix)) {
                offer_channel_ = false;
            } else {
                co_await wanted.from->repair(wanted.spec, words, attempt);
            }
            continue;
        }
        try {
            if (offer && hello->on_channel) {
                link->move_to(*offer);
            }
            if (accept(*hello, wanted.spec)) {
                co_return link;
            }
        } catch (const std::exception&) {
            wanted.discard(link);
            throw;
        }
        co_await link->close();
    }
    throw failure{errc::start_failed, "the container did not start: " + words};
}

bool starter::accept(const protocol::hello& hello, container_spec& spec) {
    if (!hello.problem.empty()) {
        throw failure{errc::start_failed, "the guest cannot serve: " + one_line(hello.problem)};
    }
    const bool same_kernel = !boot_id_.empty() && hello.boot_id.starts_with(boot_id_);
    if (spec.workspace && same_kernel && hello.workspace_inode != spec.workspace->inode) {
        throw failure{errc::start_failed, "the engine mounted another folder than the workspace " +
                                              quote(spec.workspace->path) +
                                              ": it has been replaced, or the engine sees other files at that path"};
    }
    for (const auto& path : hello.stray_mounts) {
        if (spec.workspace && within(path, spec.workspace_mount)) {
            throw failure{errc::limit_unenforceable,
                          "the engine cannot make the whole workspace read-only: " + quote(path) + " is a mount point"};
        }
    }
    if (hello.stray_mounts.empty()) {
        return true;
    }
    volumes_[spec.image] = hello.stray_mounts;
    add_scratch(spec, hello.stray_mounts);
    return false;
}

} // namespace cofferdam
