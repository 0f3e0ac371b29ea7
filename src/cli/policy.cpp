// cofferdam policy

#include "cli/application.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>

#include <iostream>

namespace cofferdam::cli {

int check_policy(const invocation& given) {
    const auto rules = policy::rules::load(given.policy_file.value());
    if (!given.asked.script) {
        std::cout << "the policy is valid, and its examples hold\n";
        return 0;
    }
    const auto answer = rules->judge(request{given.asked});
    std::cout << (answer.verdict() == policy::verdict::allow ? "allow" : answer.reason()) << '\n';
    return answer.verdict() == policy::verdict::allow ? 0 : 126;
}

int approve(const invocation& given) {
    // A mistyped folder would get a key of its own, and give tokens that never work.
    if (const auto& folder = given.approvals_folder.value(); !std::filesystem::is_directory(folder)) {
        throw std::invalid_argument{"--approvals must name the folder that the refused run was given"};
    }
    std::cout << policy::approvals{*given.approvals_folder}.issue(given.approval_id, given.valid_for) << '\n';
    return 0;
}

} // namespace cofferdam::cli
