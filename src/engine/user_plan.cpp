#include "engine/user_plan.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"

namespace cofferdam {
namespace {

/// Returns the ids that the commands of `spec` must have.
user_ids wanted_ids(const container_spec& spec, const protocol::hello& hello) {
    if (spec.requested_user.empty()) {
        return hello.ids;
    }
    const auto found = hello.accounts.find(spec.requested_user);
    if (found.error.empty()) {
        return found.ids;
    }
    if (spec.user.uid == 0) {
        // `make_spec` has recognised root, which needs no entry.
        return spec.user;
    }
    throw failure{errc::invalid_request,
                  "the image " + quote(spec.image) + " cannot run as " + quote(spec.requested_user) + ": " +
                      (hello.accounts_read ? found.error
                                           : "its /etc/passwd or /etc/group is unreadable or too large; give UID:GID")};
}

generated_file with_line(std::string path, std::string content, const std::string& line) {
    if (!content.empty() && !content.ends_with('\n')) {
        content += '\n';
    }
    return {std::move(path), content + line + '\n'};
}

/// Returns the account files that lack an entry for `ids`, with one added.
std::vector<generated_file> complete_account_files(const account_files& accounts, const user_ids& ids) {
    const auto uid = std::to_string(ids.uid);
    const auto gid = std::to_string(ids.gid);
    const auto choose_name = [](const std::string& id, bool agent_is_taken) {
        return id == "0" ? "root" : "agent" + (agent_is_taken ? id : "");
    };
    std::vector<generated_file> files;
    if (accounts.find(uid).name.empty()) {
        const auto name = choose_name(uid, accounts.find("agent").error.empty());
        files.push_back(with_line("/etc/passwd", accounts.passwd,
                                  name + ":x:" + ids.text() + "::" + std::string{home_folder} + ":/bin/sh"));
    }
    if (!accounts.has_group(gid)) {
        files.push_back(
            with_line("/etc/group", accounts.group, choose_name(gid, accounts.has_group("agent")) + ":x:" + gid + ':'));
    }
    return files;
}

} // namespace

std::optional<user_plan> plan_user(const container_spec& spec, const protocol::hello& hello, bool can_add_files) {
    user_plan plan;
    plan.ids = wanted_ids(spec, hello);
    const bool is_root = plan.ids.uid == 0;
    if (is_root) {
        // Root gains nothing from further groups, so they are not worth another start.
        plan.ids.groups.clear();
    }
    // Root may edit these files on a writable root, which a mount would prevent.
    if (can_add_files && hello.accounts_read && !spec.as_built && (!is_root || spec.hardening.read_only_root)) {
        plan.files = complete_account_files(hello.accounts, plan.ids);
    }
    const bool right_user = !spec.has_chosen_user() || (spec.uses_image_user ? is_root : plan.ids == spec.user);
    if (!spec.has_chosen_user()) {
        // The guest is not trusted to choose the user, and least of all root.
        plan.ids = spec.user;
    }
    return right_user && plan.files.empty() ? std::nullopt : std::optional{std::move(plan)};
}

} // namespace cofferdam
