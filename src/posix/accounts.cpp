#include "posix/accounts.hpp"

#include <algorithm>
#include <charconv>

namespace cofferdam {
namespace {

/// Removes and returns the text up to the next `separator`, and removes that too.
std::string_view take_until(std::string_view& text, char separator) {
    const auto part = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    return part;
}

/// A line of either file. Both begin with "NAME:PASSWORD:ID:".
struct account_entry {
    std::string_view name;
    std::uint32_t id;
    std::string_view rest;
};

/// Returns the first entry for which `matches` holds. Lines with no valid id are skipped.
template <class Predicate>
std::optional<account_entry> find_account_entry(std::string_view file, Predicate matches) {
    while (!file.empty()) {
        auto line = take_until(file, '\n');
        const auto name = take_until(line, ':');
        take_until(line, ':');
        const auto id = parse_id(take_until(line, ':'));
        if (id && !name.starts_with('#') && matches(account_entry{name, *id, line})) {
            return account_entry{name, *id, line};
        }
    }
    return std::nullopt;
}

std::optional<account_entry> find_named_entry(std::string_view file, std::string_view name_or_id) {
    const auto id = parse_id(name_or_id);
    return find_account_entry(file, [&](const auto& entry) { return id ? entry.id == *id : entry.name == name_or_id; });
}

std::vector<std::uint32_t> supplementary_groups(std::string_view group_file, const account& user) {
    std::vector<std::uint32_t> groups;
    find_account_entry(group_file, [&](account_entry entry) {
        while (!entry.rest.empty()) {
            if (take_until(entry.rest, ',') == user.name && entry.id != user.ids.gid) {
                groups.push_back(entry.id);
            }
        }
        return false;
    });
    std::ranges::sort(groups);
    groups.erase(std::ranges::unique(groups).begin(), groups.end());
    return groups;
}

} // namespace

std::optional<std::uint32_t> parse_id(std::string_view text) {
    std::uint32_t id = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
    return error == std::errc{} && end == text.data() + text.size() && id <= INT32_MAX ? std::optional{id}
                                                                                       : std::nullopt;
}

account account_files::find(std::string_view user) const {
    const auto user_name = take_until(user, ':');
    const auto group_name = user;

    account found;
    if (auto entry = find_named_entry(passwd, user_name)) {
        found.name = entry->name;
        found.ids = {entry->id, parse_id(take_until(entry->rest, ':')).value_or(entry->id)};
        take_until(entry->rest, ':');
        found.home = take_until(entry->rest, ':');
    } else if (const auto uid = parse_id(user_name)) {
        found.ids = {*uid, *uid};
    } else {
        return {"there is no user '" + std::string{user_name} + "' in /etc/passwd"};
    }

    if (group_name.empty()) {
        if (!found.name.empty()) {
            found.ids.groups = supplementary_groups(group, found);
        }
    } else if (const auto gid = parse_id(group_name)) {
        found.ids.gid = *gid;
    } else if (const auto entry = find_named_entry(group, group_name)) {
        found.ids.gid = entry->id;
    } else {
        return {"there is no group '" + std::string{group_name} + "' in /etc/group"};
    }
    return found;
}

bool account_files::has_group(std::string_view name_or_id) const {
    return find_named_entry(group, name_or_id).has_value();
}

} // namespace cofferdam
