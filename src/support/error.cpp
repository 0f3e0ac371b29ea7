#include <cofferdam/error.hpp>

namespace cofferdam {
namespace {

class category final : public boost::system::error_category {
public:
    // The id makes the category equal to itself across shared libraries.
    constexpr category() noexcept : error_category(0xC0FFE4DA'6D1B52E7) {}

    [[nodiscard]] const char* name() const noexcept override { return "cofferdam"; }

    [[nodiscard]] std::string message(int value) const override {
        switch (static_cast<errc>(value)) {
        case errc::invalid_request:
            return "the request is invalid";
        case errc::queue_full:
            return "the queue is full";
        case errc::queue_timeout:
            return "the run waited too long in the queue";
        case errc::shut_down:
            return "the runner is shut down";
        case errc::engine_unavailable:
            return "no container engine answers; 'cofferdam doctor' says what to do";
        case errc::image_missing:
            return "the image is not on the engine; 'cofferdam image build' builds the default one";
        case errc::limit_unenforceable:
            return "the engine cannot enforce a limit";
        case errc::start_failed:
            return "the container or the command could not be started";
        case errc::start_timeout:
            return "the container did not start in time";
        case errc::container_lost:
            return "the container was lost during the run";
        case errc::stop_unconfirmed:
            return "the engine did not confirm that a container has stopped";
        case errc::audit_failed:
            return "the audit log cannot be written";
        case errc::store_failed:
            return "a stored workspace cannot be read or written";
        case errc::sync_failed:
            return "the workspace's changes were not stored";
        case errc::sandbox_lost:
            return "the sandbox is lost";
        case errc::sandbox_closed:
            return "the sandbox is closed";
        case errc::refused:
            return "the policy refused the operation";
        }
        return "unknown error " + std::to_string(value);
    }
};

} // namespace

const boost::system::error_category& error_category() noexcept {
    static constexpr category instance;
    return instance;
}

} // namespace cofferdam
