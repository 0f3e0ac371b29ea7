#include "network/resolver.hpp"

#include "base/background.hpp"
#include "base/scope_exit.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>

#include <cstring>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include <netdb.h>

namespace cofferdam::network {

/// The part of a resolver that its threads keep alive.
struct resolver::share {
    lookup_function look_up;
    std::size_t running = 0; ///< Guarded by the queue's mutex.
};

/// One lookup. It owns nothing that belongs to the execution context, because its thread may outlive that.
struct resolver::job {
    std::shared_ptr<share> owner;
    std::string host;

    /// Points into the waiting coroutine, and is null once that has stopped waiting. Guarded by the queue's mutex.
    const executor* strand = nullptr;

    // These two are used only on the strand.
    std::optional<lookup_result> result;
    notifier finished;

    [[nodiscard]] lookup_result look_up() const {
        try {
            return owner->look_up(host);
        } catch (const std::exception& thrown) {
            return {{}, thrown.what()};
        }
    }
};

/// Runs the lookups of one execution context within the limits on threads. A thread ends when no job may start.
///
/// Thread safety: any member function may be called from any thread.
class resolver::job_queue : public std::enable_shared_from_this<job_queue> {
public:
    /// Starts or queues a job. Throws `std::system_error` if it needs a thread and none can be created.
    void submit(const std::shared_ptr<job>& lookup) {
        const std::lock_guard lock{mutex_};
        if (!may_start(*lookup)) {
            waiting_.push_back(lookup);
            return;
        }
        with_signals_blocked([&] { std::thread{&job_queue::work, shared_from_this(), lookup}.detach(); });
        count_started(*lookup);
    }

    /// Drops a job if it has not started, and its result if it has.
    void abandon(const std::shared_ptr<job>& lookup) {
        const std::lock_guard lock{mutex_};
        lookup->strand = nullptr;
        waiting_.remove(lookup);
    }

    /// After this, no thread touches the execution context or starts another lookup.
    void close() {
        const std::lock_guard lock{mutex_};
        closed_ = true;
    }

private:
    [[nodiscard]] bool may_start(const job& lookup) const {
        const auto own = lookup.owner->running;
        return own < max_lookups_per_resolver && running_ < max_lookups_per_context / (own == 0 ? 1 : 2);
    }

    void count_started(const job& lookup) {
        ++lookup.owner->running;
        ++running_;
    }

    /// Takes the oldest job of the resolver with the fewest running, or returns null if no job may start.
    std::shared_ptr<job> take_next() {
        const auto next =
            std::ranges::min_element(waiting_, {}, [](const auto& entry) { return entry->owner->running; });
        if (next == waiting_.end() || !may_start(**next)) {
            return nullptr;
        }
        auto lookup = std::move(*next);
        waiting_.erase(next);
        count_started(*lookup);
        return lookup;
    }

    void work(std::shared_ptr<job> lookup) {
        while (lookup) {
            auto found = lookup->look_up();
            const std::lock_guard lock{mutex_};
            --lookup->owner->running;
            --running_;
            if (closed_) {
                return;
            }
            if (lookup->strand != nullptr) {
                asio::post(*lookup->strand, [lookup, found = std::move(found)]() mutable {
                    lookup->result = std::move(found);
                    lookup->finished.notify();
                });
            }
            lookup = take_next();
        }
    }

    std::mutex mutex_;
    std::list<std::shared_ptr<job>> waiting_;
    std::size_t running_ = 0;
    bool closed_ = false;
};

/// Gives each execution context its queue, and closes that when the context shuts down. The service is created after
/// those that a post to the strand needs, so it is shut down before them.
class resolver::queue_service final : public asio::execution_context::service {
public:
    using key_type = queue_service;
    static inline asio::execution_context::id id;

    explicit queue_service(asio::execution_context& context) : service(context) {}

    static std::shared_ptr<job_queue> queue_of(const executor& strand) {
        return asio::use_service<queue_service>(asio::query(strand, asio::execution::context)).queue_;
    }

private:
    void shutdown() override { queue_->close(); }

    std::shared_ptr<job_queue> queue_ = std::make_shared<job_queue>();
};

lookup_result system_lookup(const std::string& host) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
        return {{}, error == EAI_SYSTEM ? std::generic_category().message(errno) : ::gai_strerror(error)};
    }
    const scope_exit free_list{[&] { ::freeaddrinfo(first); }};
    lookup_result found;
    for (const auto* entry = first; entry != nullptr; entry = entry->ai_next) {
        asio::ip::tcp::endpoint target;
        if ((entry->ai_family == AF_INET || entry->ai_family == AF_INET6) && entry->ai_addrlen <= target.capacity()) {
            std::memcpy(target.data(), entry->ai_addr, entry->ai_addrlen);
            found.addresses.push_back(target.address());
        }
    }
    return found;
}

resolver::resolver(lookup_function look_up) : share_(std::make_shared<share>()) {
    share_->look_up = std::move(look_up);
}

awaitable<std::optional<lookup_result>> resolver::resolve(std::string host, clock::time_point deadline,
                                                          notifier& changes, condition cancelled) const {
    if (cancelled()) {
        co_return std::nullopt;
    }
    const auto strand = co_await asio::this_coro::executor;
    const auto lookup = std::make_shared<job>();
    lookup->owner = share_;
    lookup->host = std::move(host);
    lookup->strand = &strand;
    if (simulated_time::current() != nullptr) {
        co_return lookup->look_up();
    }
    const auto queue = queue_service::queue_of(strand);
    const scope_exit stop_waiting{[&] { queue->abandon(lookup); }};
    try {
        queue->submit(lookup);
    } catch (const std::system_error& thrown) {
        lookup->result.emplace().error = std::string{"cannot start a thread: "} + thrown.what();
    }
    co_await wait_until(lookup->finished, changes, [&] { return lookup->result || cancelled(); }, deadline);
    co_return std::move(lookup->result);
}

} // namespace cofferdam::network
