#include "runner/image_watch.hpp"

namespace cofferdam::detail {
namespace {

/// Engines differ in whether an id begins with "sha256:".
std::string_view image_digits(std::string_view id) {
    return id.substr(id.find(':') + 1);
}

} // namespace

void image_watch::note_changes(const pool_key& key) {
    if (auto* images = key.engine->images()) {
        images->last_image_change();
    }
}

awaitable<bool> image_watch::is_current(operation& op, const pool_key& key,
                                        std::shared_ptr<guest_connection> connection,
                                        std::chrono::milliseconds patience) {
    auto* images = key.engine->images();
    const auto changed_at = images != nullptr ? images->last_image_change() : clock::time_point::min();
    if (connection->start_began() >= changed_at) {
        co_return true;
    }
    const auto& name = key.spec.image;
    if (images_[name].asked_at < changed_at || !connection->knows_image_id()) {
        const auto deadline = after(patience);
        const background_task asking{op.strand(), ask_engine(shared_from_this(), key, connection, deadline)};
        co_await op.wait_until(asking.changes(), [&] { return asking.done(); }, deadline);
    }
    const auto& known = images_[name];
    const auto& own = connection->known_image_id();
    co_return known.asked_at < connection->start_began() || known.id.empty() || own.empty() ||
        image_digits(known.id) == image_digits(own);
}

awaitable<void> image_watch::ask_engine(std::shared_ptr<image_watch> self, pool_key key,
                                        std::shared_ptr<guest_connection> connection, clock::time_point deadline) {
    const auto changed_at = key.engine->images()->last_image_change();
    co_await connection->fetch_image_id(deadline);
    const auto& name = key.spec.image;
    const auto strand = co_await asio::this_coro::executor;
    async_lock lock{self->asking_, strand, name};
    co_await lock.acquire();
    if (self->images_[name].asked_at >= changed_at) {
        co_return;
    }
    known_image found{{}, clock::now()};
    std::erase_if(self->images_, [&](const auto& entry) { return entry.second.asked_at < changed_at; });
    try {
        const auto image = co_await key.engine->images()->find_image(name);
        found.id = image ? image->id : "";
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the container stays in use.
    }
    self->images_[name] = std::move(found);
}

} // namespace cofferdam::detail
