#include "connection/container_starter.hpp"

#include "base/text.hpp"
#include "connection/workspace_copier.hpp"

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

bool misses_workspace(const container_spec& spec, std::string_view words) {
    return spec.workspace && !spec.workspace_copied && contains(words, printable(spec.workspace->path)) &&
           (contains(words, "bind source path does not exist") || contains(words, "statfs "));
}

awaitable<container_exit> close(std::shared_ptr<guest_connection> link, const container_starter::order& wanted) {
    auto end = co_await link->close();
    if (!end.gone || end.may_reappear) {
        wanted.discard(std::move(link));
    }
    co_return end;
}

} // namespace

container_starter::container_starter(executor strand, const options& settings)
    : strand_(std::move(strand)), start_timeout_(settings.start_timeout), stop_timeout_(settings.stop_timeout),
      lifetime_(settings.pool.lifetime), max_connections_(settings.network.max_connections),
      direct_channel_(settings.direct_channel), copy_workspaces_(settings.copy_workspaces) {}

protocol::setup container_starter::make_setup(const order& wanted) const {
    const auto& spec = wanted.spec;
    protocol::setup setup;
    if (wanted.from->isolates()) {
        setup.workspace = spec.workspace_mount;
    } else if (spec.workspace) {
        setup.workspace = spec.workspace->path;
    }
    setup.workspace_writable = spec.workspace && (spec.workspace_copied || !spec.workspace_read_only);
    setup.scratch = spec.scratch;
    setup.reusable = wanted.reusable;
    setup.channel = spec.channel.empty() || !direct_channel_ ? "" : channel_mount;
    setup.api_bridge = spec.api_bridge;
    setup.proxy = spec.proxy;
    setup.max_connections = max_connections_;
    setup.warm_up = wanted.warm_up;
    // The pool retires it well before.
    setup.lifetime_ms = static_cast<std::uint64_t>((lifetime_ + std::chrono::minutes{1}).count());
    return setup;
}

failure container_starter::too_late() const {
    return {errc::start_timeout, "the container did not start within " + to_text(start_timeout_)};
}

void container_starter::prepare(order& wanted, std::optional<channel_offer>& offer) const {
    auto& spec = wanted.spec;
    const bool is_here = sees_our_files_ && wanted.from->mounts_local_paths();
    spec.workspace_copied = spec.workspace && wanted.from->isolates() &&
                            (spec.workspace_copied || copy_workspaces_ || !is_here || !wanted.from->keeps_user_ids());
    // A socket can lead to another machine. There the offer's random path is missing, and so nothing is mounted.
    const bool needs_witness = spec.workspace && !spec.workspace_copied;
    spec.channel = is_here && (direct_channel_ || needs_witness) ? offer.emplace().path() : "";
}

awaitable<std::shared_ptr<container>> container_starter::ask_engine(const order& wanted,
                                                                    clock::time_point deadline) const {
    try {
        co_return co_await wanted.from->start(wanted.spec, deadline);
    } catch (const std::exception& thrown) {
        if (clock::now() < deadline || failure::from(thrown, errc::start_failed).code() != errc::start_failed) {
            throw;
        }
        throw too_late();
    }
}

awaitable<std::shared_ptr<guest_connection>> container_starter::start(order wanted) {
    const auto deadline = after(start_timeout_);
    if (const auto known = volumes_.find(wanted.spec.image); known != volumes_.end()) {
        add_scratch(wanted.spec, known->second);
    }
    // One try may find the workspace out of the engine's sight, one the channel, one the guest missing, and one the
    // image's volumes.
    std::string words = "its mounts are not the ones that were asked for";
    for (int tries = 0; tries < 5; ++tries) {
        std::optional<channel_offer> offer;
        prepare(wanted, offer);
        const auto attempt = clock::now();
        auto box = co_await ask_engine(wanted, deadline);
        auto setup = make_setup(wanted);
        box->amend(setup);
        auto link = std::make_shared<guest_connection>(strand_, std::move(box), stop_timeout_);
        link->queue(std::move(setup));
        const auto answer = co_await link->receive(protocol::frame_type::hello, deadline);
        if (!answer && clock::now() >= deadline) {
            wanted.discard(link);
            throw too_late();
        }
        const auto hello = answer ? protocol::decode<protocol::hello>(*answer) : std::nullopt;
        if (!hello) {
            const auto end = co_await close(link, wanted);
            words = end.message;
            // gVisor sees the socket, and cannot mount it.
            if (contains(words, channel_offer::path_prefix) || contains(words, channel_mount)) {
                sees_our_files_ = false;
            } else if (misses_workspace(wanted.spec, words)) {
                wanted.spec.workspace_copied = true;
            } else {
                co_await wanted.from->repair(wanted.spec, words, attempt);
            }
            continue;
        }
        try {
            if (offer && hello->on_channel) {
                link->move_to(*offer);
            }
            if (accept(*hello, wanted)) {
                link->workspace_copier =
                    wanted.spec.workspace_copied ? std::make_shared<workspace_copier>(wanted.spec) : nullptr;
                co_return link;
            }
        } catch (const std::exception&) {
            wanted.discard(link);
            throw;
        }
        co_await close(link, wanted);
    }
    throw failure{errc::start_failed, "the container did not start: " + words};
}

bool container_starter::accept(const protocol::hello& hello, order& wanted) {
    auto& spec = wanted.spec;
    if (!hello.problem.empty()) {
        throw failure{errc::start_failed, "the guest cannot serve: " + one_line(hello.problem)};
    }
    if (!hello.gaps.empty()) {
        throw failure{errc::limit_unenforceable,
                      "on this node the guest cannot close the gap " + one_line(join(hello.gaps)) +
                          "; to run all the same, accept it by that name, as with --accept-gap"};
    }
    const bool same_kernel = !boot_id_.empty() && hello.boot_id.starts_with(boot_id_);
    const bool is_ours =
        same_kernel ? spec.workspace && hello.workspace_inode == spec.workspace->inode : !spec.channel.empty();
    if (spec.workspace && wanted.from->isolates() && !spec.workspace_copied && !is_ours) {
        spec.workspace_copied = true;
        return false;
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
