#include <cofferdam/error.hpp>

#include <algorithm>
#include <array>

namespace cofferdam {
namespace {

struct description {
    errc code;
    const char* name;
    const char* message;
};

constexpr std::array descriptions{
    description{errc::invalid_request, "invalid_request", "the request is invalid"},
    description{errc::queue_full, "queue_full", "the queue is full"},
    description{errc::queue_timeout, "queue_timeout", "the run waited too long in the queue"},
    description{errc::shut_down, "shut_down", "the runner is shut down"},
    description{errc::engine_unavailable, "engine_unavailable",
                "no container engine answers; 'cofferdam doctor' says what to do"},
    description{errc::image_missing, "image_missing",
                "the image is not on the engine; 'cofferdam image build' builds the default one"},
    description{errc::limit_unenforceable, "limit_unenforceable", "the engine cannot enforce a limit"},
    description{errc::start_failed, "start_failed", "the container or the command could not be started"},
    description{errc::start_timeout, "start_timeout", "the container did not start in time"},
    description{errc::container_lost, "container_lost", "the container was lost during the run"},
    description{errc::stop_unconfirmed, "stop_unconfirmed", "the engine did not confirm that a container has stopped"},
    description{errc::audit_failed, "audit_failed", "the audit log cannot be written"},
    description{errc::store_failed, "store_failed", "a stored workspace cannot be read or written"},
    description{errc::sync_failed, "sync_failed", "the workspace's changes were not stored"},
    description{errc::sandbox_lost, "sandbox_lost", "the sandbox is lost"},
    description{errc::sandbox_closed, "sandbox_closed", "the sandbox is closed"},
    description{errc::refused, "refused", "the policy refused the operation"},
    description{errc::unschedulable, "unschedulable", "no node took the pod"},
    description{errc::quota_exceeded, "quota_exceeded", "a quota has no room for the run"},
    description{errc::evicted, "evicted", "the pod was evicted"},
    description{errc::attach_failed, "attach_failed", "the attach to the pod failed"},
    description{errc::build_failed, "build_failed", "the image was not built"},
    description{errc::pull_failed, "pull_failed", "the image was not pulled"},
    description{errc::snapshot_failed, "snapshot_failed", "the snapshot was not saved or removed"},
    description{errc::fork_failed, "fork_failed", "the sandbox was not forked"},
    description{errc::import_failed, "import_failed", "the image was not imported"},
    description{errc::workspace_busy, "workspace_busy", "the stored workspace is in use"},
};

const description* find(errc code) {
    const auto* found = std::ranges::find(descriptions, code, &description::code);
    return found != descriptions.end() ? found : nullptr;
}

class category final : public boost::system::error_category {
public:
    // The id makes the category equal to itself across shared libraries.
    constexpr category() noexcept : error_category(0xC0FFE4DA'6D1B52E7) {}

    [[nodiscard]] const char* name() const noexcept override { return "cofferdam"; }

    [[nodiscard]] std::string message(int value) const override {
        const auto* found = find(static_cast<errc>(value));
        return found != nullptr ? found->message : "unknown error " + std::to_string(value);
    }
};

} // namespace

std::string_view to_string(errc code) noexcept {
    const auto* found = find(code);
    return found != nullptr ? found->name : "unknown";
}

const boost::system::error_category& error_category() noexcept {
    static constexpr category instance;
    return instance;
}

} // namespace cofferdam
