#include "request/setting.hpp"

#include <algorithm>
#include <stdexcept>

namespace cofferdam {
namespace {

const request::settings& default_settings() {
    static const request::settings defaults;
    return defaults;
}

const setting& find_setting(const auto& matches) {
    const auto found = std::ranges::find_if(all_settings(), matches);
    return found != all_settings().end() ? *found : throw std::logic_error{"a setting has no row in the table"};
}

} // namespace

request& request::record(const void* member, bool was_set) {
    const auto& row = setting_at(values_, member);
    // An empty user is a choice of its own, since inheriting another could mean root.
    const auto shown = row.member->type == value_type::text ? row.show(values_) : shown_value{};
    values_.given.set(index_of(row), was_set && !(shown == shown_value{std::string{}} && row.is_default(values_)));
    return *this;
}

const setting& setting_named(std::string_view name) {
    return find_setting([&](const setting& row) { return row.name == name; });
}

const setting& setting_at(const request::settings& in, const void* member) {
    return find_setting([&](const setting& row) { return row.member->address(in) == member; });
}

std::string setting::field() const {
    return std::string{name} + (member->type == value_type::time ? "_ms" : "");
}

std::string setting::option() const {
    std::string text{member->type == value_type::mounts ? "mount" : name};
    std::ranges::replace(text, '_', '-');
    return "--" + text;
}

std::string_view setting::value_name() const {
    using enum value_type;
    static const std::map<value_type, std::string_view> names{
        {user, "NAME|UID[:GID]"}, {host_folder, "DIR"},     {isolation, "MODE"}, {flag, ""},
        {integer, "NUMBER"},      {count, "COUNT"},         {number, "NUMBER"},  {size, "SIZE"},
        {time, "TIME"},           {text_map, "NAME=VALUE"}, {mounts, "DIR:PATH"}};
    if (!placeholder.empty()) {
        return placeholder;
    }
    return names.contains(member->type) ? names.at(member->type) : "TEXT";
}

bool setting::is_set(const request::settings& in) const {
    return in.given.test(index_of(*this));
}

bool setting::is_default(const request::settings& in) const {
    return member->equal(in, default_settings());
}

shown_value setting::show(const request::settings& in) const {
    return effective != nullptr ? effective(in) : member->show(in);
}

std::string setting::default_text() const {
    const auto shown = show(default_settings());
    const auto* number = std::get_if<long double>(&shown);
    if (number == nullptr) {
        const auto* text = std::get_if<std::string>(&shown);
        return text != nullptr ? *text : "";
    }
    auto whole = static_cast<std::uint64_t>(*number);
    if (member->type == value_type::time) {
        return std::to_string(whole / 1000) + 's';
    }
    std::size_t unit = 0;
    for (; member->type == value_type::size && whole >= 1024 && whole % 1024 == 0; whole /= 1024) {
        ++unit;
    }
    return std::to_string(whole) + std::array{"", "k", "m", "g"}.at(unit);
}

void setting::read(const boost::json::value& value, std::string_view field, request& to) const {
    auto& values = detail::request_access::values_of(to);
    member->read(value, field, values);
    detail::request_access::record(to, member->address(values));
}

} // namespace cofferdam
