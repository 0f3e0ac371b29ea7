// The unsandboxed engine, which runs the guest as an ordinary child process.

#include "base/failure.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"
#include "engine/make_engine.hpp"
#include "engine/piped_container.hpp"

#include <csignal>

namespace cofferdam {
namespace {

/// A guest on the host, in the role of a container.
class host_process final : public piped_container {
public:
    host_process(const executor& strand, const program& guest, std::chrono::milliseconds stop_timeout)
        : piped_container(strand, guest, "host-" + random_name()), stop_timeout_(stop_timeout) {}

    awaitable<void> kill() override {
        // Only the guest knows the command's processes, so it is woken and asked instead of being killed.
        process().signal(SIGTERM);
        process().signal(SIGCONT);
        co_return;
    }

    awaitable<container_exit> remove() override {
        const auto exit = co_await process().finish(after(stop_timeout_), false);
        co_return container_exit{exit.succeeded, one_line(exit.errors)};
    }

private:
    std::chrono::milliseconds stop_timeout_;
};

/// Starts guests on the host. Of a spec, only the workspace applies.
class host_engine final : public engine {
public:
    host_engine(executor strand, std::chrono::milliseconds stop_timeout)
        : strand_(std::move(strand)), stop_timeout_(stop_timeout) {}

    [[nodiscard]] engine_capabilities capabilities() const override { return {.isolates = false}; }

    awaitable<engine_info> probe() override {
        engine_info info;
        info.version = "host";
        info.architecture = guest_architecture();
        co_return info;
    }

    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point /*deadline*/) override {
        if (spec.workspace_read_only) {
            throw failure{errc::limit_unenforceable, "an unsandboxed run cannot keep its workspace read-only"};
        }
        if (spec.has_chosen_user() || !spec.hardening.read_only_root) {
            throw failure{errc::limit_unenforceable,
                          "an unsandboxed run has no image, and so cannot have a user, a writable root or as_built"};
        }
        program guest;
        guest.argv = {"cofferdam-guest", "host"};
        guest.environment = {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"};
        guest.executable = guest_program();
        co_return std::make_shared<host_process>(strand_, guest, stop_timeout_);
    }

    // A guest on the host ends with its owner, and leaves nothing.
    awaitable<std::vector<std::string>> find_leftovers() override { co_return std::vector<std::string>{}; }
    awaitable<container_exit> remove(std::string /*name*/) override {
        co_return container_exit{false, "only its guest knew its processes"};
    }

private:
    executor strand_;
    std::chrono::milliseconds stop_timeout_;
};

} // namespace

std::shared_ptr<engine> make_host_engine(const executor& strand, const options& config) {
    return std::make_shared<host_engine>(strand, config.stop_timeout);
}

} // namespace cofferdam
