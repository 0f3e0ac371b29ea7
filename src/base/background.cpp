#include "base/background.hpp"

#include "base/scope_exit.hpp"

#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <array>
#include <csignal>
#include <optional>

namespace cofferdam {
namespace {

template <effort Kind>
class background final : public asio::execution_context::service {
public:
    using key_type = background;
    static inline asio::execution_context::id id;

    explicit background(asio::execution_context& context) : service(context) {
        // The threads inherit the mask, and so never take a signal that is meant for the host's own threads.
        sigset_t all;
        sigset_t before;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &before);
        const scope_exit restore{[&] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }};
        threads_ = std::make_unique<asio::thread_pool>(Kind == effort::brief ? 2 : 4);
    }

    static asio::thread_pool& threads(const executor& any) {
        return *asio::use_service<background>(asio::query(any, asio::execution::context)).threads_;
    }

private:
    void shutdown() override { threads_.reset(); }

    std::unique_ptr<asio::thread_pool> threads_;
};

} // namespace

void prepare_context(const executor& strand) {
    const asio::steady_timer on_the_loop{strand};
    const asio::steady_timer off_the_loop{background<effort::brief>::threads(strand)};
}

awaitable<void> offload(std::function<void()> work, effort kind) {
    if (simulated_time::current() != nullptr) {
        work();
        co_return;
    }
    const auto strand = co_await asio::this_coro::executor;
    const auto busy = asio::prefer(strand, asio::execution::outstanding_work_t::tracked);
    constexpr std::array pools{background<effort::brief>::threads, background<effort::bulk>::threads,
                               background<effort::lookup>::threads};
    auto& threads = pools.at(static_cast<std::size_t>(kind))(strand);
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
    const auto timer = std::make_shared<asio::steady_timer>(background<effort::brief>::threads(strand), delay);
    timer->async_wait([timer, strand, action = std::move(action)](boost::system::error_code) mutable {
        asio::post(strand, std::move(action));
    });
}

} // namespace cofferdam
