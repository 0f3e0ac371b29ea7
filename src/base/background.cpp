#include "base/background.hpp"

#include "base/scope_exit.hpp"

#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <csignal>
#include <optional>

namespace cofferdam {
namespace {

/// The execution context's thread pool for one kind of work.
template <effort Kind>
class background_threads final : public asio::execution_context::service {
public:
    using key_type = background_threads;
    static inline asio::execution_context::id id;

    explicit background_threads(asio::execution_context& context) : service(context) {
        with_signals_blocked([this] { threads_ = std::make_unique<asio::thread_pool>(Kind == effort::brief ? 2 : 4); });
    }

    static asio::thread_pool& threads(const executor& strand) {
        return *asio::use_service<background_threads>(asio::query(strand, asio::execution::context)).threads_;
    }

private:
    void shutdown() override { threads_.reset(); }

    std::unique_ptr<asio::thread_pool> threads_;
};

} // namespace

void prepare_context(const executor& strand) {
    const asio::steady_timer on_the_loop{strand};
    const asio::steady_timer off_the_loop{background_threads<effort::brief>::threads(strand)};
}

awaitable<void> offload(std::function<void()> work, effort kind) {
    if (simulated_time::current() != nullptr) {
        work();
        co_return;
    }
    const auto strand = co_await asio::this_coro::executor;
    const auto work_guard = asio::prefer(strand, asio::execution::outstanding_work_t::tracked);
    auto& threads = kind == effort::brief ? background_threads<effort::brief>::threads(strand)
                                          : background_threads<effort::bulk>::threads(strand);
    const auto start = [&](auto resume) {
        asio::post(threads, [&work, strand, resume = std::move(resume)]() mutable {
            std::exception_ptr thrown;
            try {
                work();
            } catch (...) {
                thrown = std::current_exception();
            }
            asio::post(strand, asio::append(std::move(resume), std::move(thrown)));
        });
    };
    co_await asio::async_initiate<const asio::use_awaitable_t<>&, void(std::exception_ptr)>(start, asio::use_awaitable);
}

void post_later(const executor& strand, clock::duration delay, std::function<void()> action) {
    if (auto* simulation = simulated_time::current()) {
        simulation->call_at(clock::now() + delay, [strand, action = std::move(action)] { asio::post(strand, action); });
        return;
    }
    const auto timer = std::make_shared<asio::steady_timer>(background_threads<effort::brief>::threads(strand), delay);
    timer->async_wait([timer, strand, action = std::move(action)](boost::system::error_code) mutable {
        asio::post(strand, std::move(action));
    });
}

void with_signals_blocked(const std::function<void()>& start_threads) {
    sigset_t all;
    sigset_t previous;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &previous);
    const scope_exit restore{[&] { ::pthread_sigmask(SIG_SETMASK, &previous, nullptr); }};
    start_threads();
}

} // namespace cofferdam
