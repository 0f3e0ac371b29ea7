// cofferdam policy

#include "cli/application.hpp"

#include <cofferdam/approvals.hpp>

#include <algorithm>
#include <array>
#include <iostream>
#include <iterator>
#include <sstream>

namespace cofferdam::cli {

int check_policy(const invocation& args) {
    const auto rules = load_policy(args.policy_file.value());
    if (!args.settings().script) {
        std::cout << "the policy is valid, and its examples hold\n";
        return 0;
    }
    std::istringstream text{*args.settings().script};
    const std::vector<std::string> words{std::istream_iterator<std::string>{text}, {}};
    using enum policy::action;
    const bool is_action = std::ranges::any_of(std::array{open_sandbox, snapshot_sandbox, pull_image}, [&](auto what) {
        return !words.empty() && words.front() == to_string(what);
    });
    const auto decision = is_action ? rules->judge_action(request::argv(words)) : rules->judge(args.defaults);
    std::cout << (decision.verdict() == policy::verdict::allow ? "allow" : decision.reason()) << '\n';
    return decision.verdict() == policy::verdict::allow ? 0 : 126;
}

int approve(const invocation& args) {
    // A mistyped folder would get a key of its own, and give tokens that never work.
    if (const auto& folder = args.approvals_folder.value(); !std::filesystem::is_directory(folder)) {
        throw std::invalid_argument{"--approvals must name the folder that the refused run was given"};
    }
    std::cout << policy::approvals{*args.approvals_folder}.issue(args.approval_id, args.valid_for) << '\n';
    return 0;
}

} // namespace cofferdam::cli
