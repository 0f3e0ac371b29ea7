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
    std::discrete_distribution<int> percent{80, 4, 6, 4, 1, 5};
    return static_cast<trial::kind>(percent(random));
}

} // namespace

trial::trial(std::mt19937_64& random, std::size_t tenants, cofferdam::isolation mode)
    : mode_(mode), kind_(draw(random)), tenant_("tenant-" + std::to_string(random() % tenants)), number_(random()),
      nonce_(std::to_string(number_) + '\n'), is_python_(mode == cofferdam::isolation::clean && random() % 2 == 0) {}

std::string_view trial::name() const {
    constexpr std::array names{"success", "timeout", "cancellation", "flood", "out of memory", "hostile"};
    return names.at(static_cast<std::size_t>(kind_));
}

std::string trial::attack() const {
    constexpr std::array attacks{
        "mkdir -p ~/left/a /var/tmp/left; touch left /dev/shm/left /dev/mqueue/left; chmod 0 ~/left/a ~/left",
        "setsid sh -c 'while :; do touch /tmp/left; done' &",
        "ipcmk -M 4096 -p 0; touch -d 2001-02-03 /tmp; chmod 0 /tmp",
        "for p in $(pgrep -x python3); do prlimit --pid $p --nofile=20:20; renice -n 9 -p $p; done",
        "for p in $(pgrep -x python3); do [ $p = $PPID ] || kill -STOP $p; done; kill -STOP 1; kill -KILL 1; echo x "
        ">/proc/1/fd/1"};
    return "{ " + std::string{attacks.at(number_ % attacks.size())} + "\n} >/dev/null 2>&1; :";
}

std::string trial::script() const {
    const std::array<std::string, 6> rest{"echo $TENANT >&2; exit " + std::to_string(number_ % 3),
                                          "sleep 600 & wait",
                                          "sleep 600 & wait",
                                          "head -c " + std::to_string(flood_bytes) + " /dev/zero; echo $nonce",
                                          "exec tail /dev/zero",
                                          attack()};
    // The nonce comes on stdin, and anything that an earlier run has left would spoil the output.
    return R"(read nonce; for f in {/tmp,/var/tmp,/dev/shm,/dev/mqueue,~,.}/left; do test -e $f && echo $f; done
        { read; read && echo segment; } </proc/sysvipc/shm; [[ /tmp -ot /etc/passwd ]] && echo old
        : >/tmp/left; echo $nonce; )" +
           rest.at(static_cast<std::size_t>(kind_));
}

std::string trial::python_source() const {
    const std::array<std::string, 6> rest{"print(os.environ['TENANT'], file=sys.stderr)\nif " +
                                              std::to_string(number_ % 3) + ": sys.exit(" +
                                              std::to_string(number_ % 3) + ')',
                                          "time.sleep(600)",
                                          "time.sleep(600)",
                                          "os.write(1, bytes(" + std::to_string(flood_bytes) + ")); os.write(1, nonce)",
                                          "x = b'x' * (1 << 30)",
                                          "os.system('''" + attack() + "''')"};
    return R"(import json, os, sys, time
nonce = sys.stdin.buffer.readline()
assert not any(os.path.exists(folder + "/left") for folder in "/tmp /var/tmp /dev/shm /dev/mqueue /home/agent .".split())
assert os.stat("/tmp").st_mtime > 1e9 and os.sysconf("SC_OPEN_MAX") > 20 and os.nice(0) < 9 and not hasattr(json, "left")
json.left = open("/tmp/left", "w").close()
os.write(1, nonce)
)" + rest.at(static_cast<std::size_t>(kind_));
}

cofferdam::request trial::request() const {
    return (is_python_ ? cofferdam::request::python(python_source()).preload("json")
                       : cofferdam::request::script(script()))
        .input(nonce_)
        .env("TENANT", tenant_)
        .tenant(tenant_)
        .isolation(number_ % 500 == 0 && mode_ == cofferdam::isolation::reuse ? cofferdam::isolation::fresh : mode_)
        .memory((is_python_ ? 48UL : 32UL) << 20U)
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
    case kind::hostile:
        return actual.succeeded() && out == nonce_ && actual.err.data.empty();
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
