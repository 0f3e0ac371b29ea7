#pragma once

#include "base/async_mutex.hpp"
#include "base/operation.hpp"
#include "pool/pool.hpp"

namespace cofferdam::detail {

/// Tells whether a pooled container still has the image that its name means, which another process may have rebuilt.
/// It asks the engine only after an image has changed there.
///
/// Thread safety: call only on the runner's strand.
class image_watch : public std::enable_shared_from_this<image_watch> {
public:
    /// Call before asking the pool, so that a container which starts now is known to be newer than any change so far.
    static void note_changes(const pool_key& key);

    /// Returns false if the container has another image than the name means now. An engine that does not answer within
    /// `patience` leaves it in use. Throws on cancellation.
    awaitable<bool> is_current(operation& op, const pool_key& key, std::shared_ptr<guest_connection> connection,
                               std::chrono::milliseconds patience);

private:
    struct known_image {
        std::string id; ///< Empty if the engine has no such image, or did not answer.
        clock::time_point asked_at = clock::time_point::min();
    };

    static awaitable<void> ask_engine(std::shared_ptr<image_watch> self, pool_key key,
                                      std::shared_ptr<guest_connection> connection, clock::time_point deadline);

    async_mutex asking_; ///< Locked by the image's name.
    std::map<std::string, known_image> images_;
};

} // namespace cofferdam::detail
