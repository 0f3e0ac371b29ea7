// Name lookups, against a fake lookup function. Nothing here uses DNS or connects anywhere.

#include "network/shared_state.hpp"
#include "testing/shell.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>

#include <atomic>
#include <csignal>
#include <deque>
#include <latch>
#include <thread>

using namespace std::chrono_literals;

namespace cofferdam::network {
namespace {

/// Blocks on a latch for the name "slow.test", fails for "absent.test", and gives other names a private address.
struct fake_dns {
    std::latch released{1};
    std::atomic<std::size_t> slow_lookups{0};
    std::atomic<bool> saw_unblocked_signal{false};

    lookup_result look_up(const std::string& host) {
        sigset_t mask;
        ::pthread_sigmask(SIG_SETMASK, nullptr, &mask);
        for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGCHLD, SIGPIPE, SIGUSR1, SIGRTMAX}) {
            if (::sigismember(&mask, number) == 0) {
                saw_unblocked_signal = true;
            }
        }
        if (host == "slow.test") {
            ++slow_lookups;
            released.wait();
        }
        if (host == "absent.test") {
            return {{}, "no such name"};
        }
        return {{asio::ip::make_address("127.0.0.1")}, {}};
    }
};

/// A call of `upstream::connect`. The allow-list refuses the fake address, so a lookup that succeeds ends in a 403.
struct connect_attempt {
    connect_attempt(const executor& strand, const resolver& names, tls_roots& roots) : server(strand, names, roots) {}

    upstream server;
    std::string outcome; ///< Empty until the call has ended.

    static awaitable<void> run(std::shared_ptr<connect_attempt> self, route routed, std::chrono::milliseconds timeout) {
        const allow_list nothing{{}};
        try {
            co_await self->server.connect(routed, nothing, timeout);
        } catch (const refusal& refused) {
            self->outcome = std::to_string(refused.status) + ' ' + refused.reason;
        } catch (const disconnected&) {
            self->outcome = "disconnected";
        }
    }
};

/// An execution context, and resolvers that stand for its tunnels.
class lookup_fixture {
public:
    lookup_fixture() = default;
    lookup_fixture(const lookup_fixture&) = delete;
    lookup_fixture& operator=(const lookup_fixture&) = delete;

    ~lookup_fixture() {
        context.reset();
        release();
        // Each resolver holds a reference, and each thread holds its resolver's.
        resolvers_.clear();
        for (int i = 0; i < 10'000 && dns.use_count() > 1; ++i) {
            std::this_thread::sleep_for(1ms);
        }
        CHECK(dns.use_count() == 1);
        CHECK_FALSE(dns->saw_unblocked_signal);
    }

    const resolver& add_tunnel() {
        return resolvers_.emplace_back([fake = dns](const std::string& host) { return fake->look_up(host); });
    }

    std::shared_ptr<connect_attempt> connect(const resolver& names, const std::string& host,
                                             std::chrono::milliseconds timeout = 1h, bool via_proxy = true) {
        const executor strand = asio::make_strand(*context);
        auto attempt = std::make_shared<connect_attempt>(strand, names, *shared_.roots);
        const route routed{.server = {host, 80}, .via_proxy = via_proxy};
        spawn(strand, connect_attempt::run(attempt, routed, timeout), [](const failure& cause) { FAIL(cause.what()); });
        context->restart();
        context->poll();
        return attempt;
    }

    void run_until(const condition& done) const {
        for (const auto deadline = after(20s); !done() && clock::now() < deadline;) {
            context->restart();
            context->run_for(1ms);
        }
        REQUIRE(done());
    }

    [[nodiscard]] std::string outcome_of(const std::shared_ptr<connect_attempt>& attempt) const {
        run_until([&] { return !attempt->outcome.empty(); });
        return attempt->outcome;
    }

    /// Waits for that many slow lookups to start, and checks that no more do.
    void expect_slow_lookups(std::size_t count) const {
        run_until([&] { return dns->slow_lookups >= count; });
        std::this_thread::sleep_for(30ms);
        CHECK(dns->slow_lookups == count);
    }

    void release() {
        if (!std::exchange(released_, true)) {
            dns->released.count_down();
        }
    }

    std::shared_ptr<fake_dns> dns = std::make_shared<fake_dns>();
    std::unique_ptr<asio::io_context> context = std::make_unique<asio::io_context>();

private:
    shared_state shared_;
    std::deque<resolver> resolvers_;
    bool released_ = false;
};

} // namespace

TEST_CASE_FIXTURE(lookup_fixture, "a lookup counts against the connect timeout, and its failure gives the cause") {
    const auto& tunnel = add_tunnel();
    CHECK(outcome_of(connect(tunnel, "slow.test", 20ms)) == "504 cannot resolve slow.test: the name lookup timed out");
    CHECK(outcome_of(connect(tunnel, "absent.test")) == "502 cannot resolve absent.test: no such name");
    CHECK(outcome_of(connect(tunnel, "absent.test", 1h, false)) == "502 cannot resolve the API: no such name");
}

TEST_CASE_FIXTURE(lookup_fixture, "closing a connection ends its lookup at once, and leaves the context no work") {
    const auto attempt = connect(add_tunnel(), "slow.test");
    expect_slow_lookups(1);
    attempt->server.close();
    context->poll();
    CHECK(attempt->outcome == "disconnected");
    CHECK(context->stopped());
}

TEST_CASE_FIXTURE(lookup_fixture, "a tunnel's slow lookups take few threads, and delay only that tunnel") {
    const auto& slow_tunnel = add_tunnel();
    for (std::size_t i = 0; i < max_lookups_per_resolver; ++i) {
        connect(slow_tunnel, "slow.test");
    }
    const auto expired = connect(slow_tunnel, "slow.test", 20ms);
    const auto queued = connect(slow_tunnel, "fast.test");
    expect_slow_lookups(max_lookups_per_resolver);
    CHECK_HAS(outcome_of(connect(add_tunnel(), "fast.test")), "403");
    CHECK_HAS(outcome_of(expired), "504");
    CHECK(queued->outcome == "");

    release();
    CHECK_HAS(outcome_of(queued), "403");
    // The lookup that expired in the queue never starts.
    expect_slow_lookups(max_lookups_per_resolver);
}

TEST_CASE_FIXTURE(lookup_fixture, "threads are bounded overall, and half are reserved for tunnels that have none") {
    constexpr auto half = max_lookups_per_context / 2;
    for (std::size_t i = 0; i < half / max_lookups_per_resolver; ++i) {
        const auto& tunnel = add_tunnel();
        for (std::size_t j = 0; j < max_lookups_per_resolver; ++j) {
            connect(tunnel, "slow.test");
        }
    }
    expect_slow_lookups(half);
    CHECK_HAS(outcome_of(connect(add_tunnel(), "fast.test")), "403");

    for (std::size_t i = 0; i < half + 8; ++i) {
        const auto& tunnel = add_tunnel();
        connect(tunnel, "slow.test");
        connect(tunnel, "slow.test");
    }
    expect_slow_lookups(max_lookups_per_context);
    const auto last = connect(add_tunnel(), "fast.test");
    release();
    CHECK_HAS(outcome_of(last), "403");
    expect_slow_lookups(half + (2 * (half + 8)));
}

TEST_CASE_FIXTURE(lookup_fixture, "the context can be destroyed while lookups are stuck or are just ending") {
    const auto& tunnel = add_tunnel();
    for (std::size_t i = 0; i <= max_lookups_per_resolver; ++i) {
        connect(tunnel, "slow.test");
    }
    expect_slow_lookups(max_lookups_per_resolver);
    SUBCASE("stuck") {}
    SUBCASE("ending") {
        release();
    }
    context.reset();
}

TEST_CASE("the system's lookup function returns addresses of both families") {
    for (const std::string literal : {"127.0.0.1", "::1"}) {
        const auto found = system_lookup(literal);
        REQUIRE(found.addresses.size() == 1);
        CHECK(found.addresses[0].to_string() == literal);
    }
}

} // namespace cofferdam::network
