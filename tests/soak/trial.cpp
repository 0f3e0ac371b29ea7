#include "trial.hpp"

#include "base/text.hpp"

#include <boost/asio/error.hpp>

#include <array>

namespace soak {
namespace {

using namespace std::chrono_literals;
using cofferdam::status;

constexpr std::size_t flood_bytes = 4UL << 20U;
constexpr std::size_t output_limit = 4096;

trial::kind draw(std::mt19937_64& random) {
    std::discrete_distribution<int> percent{85, 4, 6, 4, 1};
    return static_cast<trial::kind>(percent(random));
}

} // namespace

trial::trial(std::mt19937_64& random, std::size_t tenants)
    : kind_(draw(random)), tenant_("tenant-" + std::to_string(random() % tenants)), number_(random()),
      nonce_(std::to_string(number_) + '\n') {}

std::string_view trial::name() const {
    constexpr std::array names{"success", "timeout", "cancellation", "flood", "out of memory"};
    return names.at(static_cast<std::size_t>(kind_));
}

cofferdam::request trial::request() const {
    const std::array<std::string, 5> rest{
        "echo $TENANT >&2; exit " + std::to_string(number_ % 3), "sleep 600 & wait", "sleep 600 & wait",
        "head -c " + std::to_string(flood_bytes) + " /dev/zero; echo $nonce", "exec tail /dev/zero"};
    // The nonce comes on stdin, and a file that an earlier run has left would spoil the output.
    const std::string start = "read nonce; test -e /tmp/left && echo stale; : >/tmp/left; echo $nonce; ";
    return cofferdam::request::script(start + rest.at(static_cast<std::size_t>(kind_)))
        .input(nonce_)
        .env("TENANT", tenant_)
        .tenant(tenant_)
        .isolation(number_ % 500 == 0 ? cofferdam::isolation::fresh : cofferdam::isolation::reuse)
        .memory(32UL << 20U)
        .output_limit(output_limit)
        .timeout(kind_ == kind::timeout ? 40ms : 60s);
}

std::optional<std::chrono::microseconds> trial::cancel_after() const {
    return kind_ == kind::cancellation ? std::optional{std::chrono::microseconds{number_ % 40'000}} : std::nullopt;
}

bool trial::is_right(cofferdam::error_code error, const cofferdam::result& actual) const {
    const auto& out = actual.out.data;
    const bool cut_short = (out.empty() || out == nonce_) && actual.err.data.empty();
    if (kind_ == kind::cancellation) {
        return error == boost::asio::error::operation_aborted && actual.status == status::cancelled && cut_short;
    }
    if (error || !actual.sandboxed || actual.oom_killed != (kind_ == kind::out_of_memory)) {
        return false;
    }
    switch (kind_) {
    case kind::timeout:
        return actual.status == status::timed_out && cut_short;
    case kind::flood:
        return actual.succeeded() && actual.out.total_bytes == flood_bytes + (2 * nonce_.size()) &&
               out == nonce_ + std::string(output_limit - (2 * nonce_.size()), '\0') + nonce_;
    case kind::out_of_memory:
        return actual.status == status::out_of_memory && out == nonce_;
    default:
        return actual.status == status::exited && actual.exit_code == static_cast<int>(number_ % 3) && out == nonce_ &&
               actual.err.data == tenant_ + '\n';
    }
}

std::string trial::fault_in(cofferdam::error_code error, const cofferdam::result& actual) const {
    if (is_right(error, actual)) {
        return {};
    }
    return std::string{name()} + ' ' + std::to_string(number_) + " ended as " + std::string{to_string(actual.status)} +
           " with code " + std::to_string(actual.exit_code.value_or(-1)) +
           (actual.oom_killed ? ", killed for memory" : "") + ", stdout " +
           cofferdam::quote(actual.out.data.substr(0, 100)) + ", stderr " + cofferdam::quote(actual.err.data) +
           ", error " + cofferdam::quote(actual.error) + ", warning " + cofferdam::quote(actual.warning);
}

} // namespace soak
