#pragma once

#include <cofferdam/policy.hpp>

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

// The parsed form of a policy file. Not part of the public API.
namespace cofferdam::detail {
struct rule_book;
} // namespace cofferdam::detail

namespace cofferdam::policy {

/// A policy that checks each command of a script against rules. docs/reference/policy.md describes the file format.
///
/// Rules catch mistakes, but only the container is a security boundary: any interpreter that the rules allow can do
/// what they forbid.
class rules final : public gate {
public:
    /// Parses rules from JSON text, and checks that the examples in it get their expected decisions.
    ///
    /// Throws `std::invalid_argument`, whose message names the problem and its location.
    static std::shared_ptr<rules> parse(std::string_view json);

    /// Reads `file` and parses it as `parse` does. This function blocks on file I/O.
    ///
    /// Throws `std::invalid_argument` if the file cannot be read or is not valid.
    static std::shared_ptr<rules> load(const std::filesystem::path& file);

    /// Returns a line for each rule that is valid, but will probably not match what its author meant. Show them to the
    /// author.
    [[nodiscard]] const std::vector<std::string>& warnings() const;

    /// Returns the same decision as `decide`, synchronously.
    ///
    /// Thread safety: this function may be called from any thread.
    [[nodiscard]] decision judge(const request& req) const;

    /// Returns the same decision as `decide_action`, synchronously.
    [[nodiscard]] decision judge_action(const request& req) const;

    /// Returns the strictest decision that any command in the request gets. Long requests are checked on a background
    /// thread.
    boost::asio::awaitable<decision> decide(const request& req) override;

    /// Applies the rules that name the action, as in `"command": "pull_image"`. With none, it is allowed.
    boost::asio::awaitable<decision> decide_action(action what, const request& req) override;

private:
    explicit rules(std::shared_ptr<const detail::rule_book> contents) : rules_(std::move(contents)) {}

    std::shared_ptr<const detail::rule_book> rules_;
};

} // namespace cofferdam::policy
