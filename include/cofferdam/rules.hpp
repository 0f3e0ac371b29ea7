#pragma once

#include <cofferdam/policy.hpp>

#include <filesystem>
#include <memory>
#include <string_view>

namespace cofferdam::detail {
struct rule_book;
} // namespace cofferdam::detail

namespace cofferdam::policy {

/// A gate that judges each command of a script by prefix rules; docs/policy.md has the format.
///
/// Rules are a guardrail, and the container is the boundary: any interpreter that the rules allow can do what they
/// forbid.
class rules final : public gate {
public:
    /// Both run the file's examples. They throw `std::invalid_argument`, which names the fault and its place.
    static std::shared_ptr<rules> parse(std::string_view json);
    /// Blocks.
    static std::shared_ptr<rules> load(const std::filesystem::path& file);

    /// What `decide` answers. It may be called from any thread.
    [[nodiscard]] decision judge(const request& asked) const;

    boost::asio::awaitable<decision> decide(const request& asked) override;

private:
    explicit rules(std::shared_ptr<const detail::rule_book> contents) : book_(std::move(contents)) {}

    std::shared_ptr<const detail::rule_book> book_;
};

} // namespace cofferdam::policy
