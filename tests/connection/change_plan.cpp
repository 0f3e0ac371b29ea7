#include "connection/change_plan.hpp"

#include "base/text.hpp"

#include <doctest/doctest.h>

#include <ranges>

using namespace cofferdam;

namespace {

constexpr filetree::change_stamp a_folder{.mode = S_IFDIR};

constexpr filetree::change_stamp file_of(std::uint64_t size) {
    return {.mode = S_IFREG, .size = size};
}

} // namespace

TEST_CASE("nothing is deleted unless the scan is complete and every change fits") {
    const filetree::stamp_map before{{"big", a_folder}, {"big/unseen", file_of(1)}, {"gone", file_of(1)}};
    const auto plan = plan_changes(before, {{{"big", a_folder}}, {{"big", filetree::scan_limit::entries}}}, {9, 9});
    CHECK(plan.to_delete.empty());
    CHECK(plan.held_back_deletions);
    CHECK(join(std::views::keys(plan.left_out)) == "big/...");

    const filetree::tree_scan renamed{{{"big", file_of(1)}, {"new", file_of(5)}}, {}};
    CHECK(plan_changes(before, renamed, {9, 4}).to_delete.empty());
    CHECK(join(plan_changes(before, renamed, {2, 9}).to_delete) == "big, big/unseen, gone");
}

TEST_CASE("small additions and changes to known files go before a large addition") {
    const filetree::stamp_map before{{"src", a_folder}, {"src/old", file_of(1)}};
    const filetree::stamp_map after{{"a", a_folder},        {"a/1", file_of(0)}, {"a/2", file_of(0)},
                                    {"a/3", file_of(0)},    {"src", a_folder},   {"src/new", file_of(5)},
                                    {"src/old", file_of(2)}};
    CHECK(join(plan_changes(before, {after, {}}, {4, 7}).to_fetch) == "a, src/new, src/old");
    const auto few_bytes = plan_changes(before, {after, {}}, {7, 6});
    CHECK(join(few_bytes.to_fetch) == "a, a/1, a/2, a/3, src/old");
    CHECK(join(std::views::keys(few_bytes.left_out)) == "src/new");
}
