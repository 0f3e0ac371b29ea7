#pragma once

#include <cofferdam/error.hpp>

#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>

namespace cofferdam {

/// An error code with its cause, on its way to a completion handler. It never leaves the library as an exception.
class failure : public std::runtime_error {
public:
    failure(error_code code, const std::string& cause) : std::runtime_error(cause), code_(code) {}

    /// Returns a refusal by the policy that an approval would lift. `id` is empty if the runner takes no tokens.
    static failure needs_approval(const std::string& reason, std::string id) {
        failure refusal{errc::refused, reason};
        refusal.approval_id_ = std::make_shared<const std::string>(std::move(id));
        return refusal;
    }

    /// Converts an exception to a failure. One of another type gets the code `otherwise`.
    static failure from(const std::exception& thrown, errc otherwise) {
        const auto* known = dynamic_cast<const failure*>(&thrown);
        const bool lacks_memory = dynamic_cast<const std::bad_alloc*>(&thrown) != nullptr;
        return known != nullptr ? *known
                                : failure{otherwise, lacks_memory ? "there is not enough memory" : thrown.what()};
    }

    /// The same, for whatever was thrown.
    static failure from(const std::exception_ptr& thrown, errc otherwise) {
        try {
            std::rethrow_exception(thrown);
        } catch (const std::exception& exception) {
            return from(exception, otherwise);
        } catch (...) {
            return {otherwise, "something was thrown that is no std::exception"};
        }
    }

    [[nodiscard]] error_code code() const noexcept { return code_; }
    [[nodiscard]] bool awaits_approval() const noexcept { return approval_id_ != nullptr; }
    [[nodiscard]] std::string approval_id() const { return approval_id_ ? *approval_id_ : ""; }

private:
    error_code code_;
    std::shared_ptr<const std::string> approval_id_;
};

/// Thrown when a program or a socket has not answered by its deadline.
class no_answer_in_time : public std::runtime_error {
public:
    explicit no_answer_in_time(const std::string& subject) : std::runtime_error(subject + " did not answer in time") {}
};

} // namespace cofferdam
