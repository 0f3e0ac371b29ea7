#pragma once

// Implements `setting_member` for each type of member. Only table.cpp includes this file.

#include "base/digest.hpp"
#include "request/setting.hpp"

#include <boost/json/value.hpp>

namespace cofferdam {

/// A way to write a value in JSON. `read` is one of the functions in field_values.hpp.
template <class Value>
struct value_form {
    value_type type;
    Value (*read)(const boost::json::value&, std::string_view);
    bool accepts_none = false;

    [[nodiscard]] constexpr value_form or_none() const { return {type, read, true}; }
};

template <class Value>
value_form(value_type, Value (*)(const boost::json::value&, std::string_view)) -> value_form<Value>;

/// Returns what may be shown of a value. Of a pair, that is its host path, or else its name.
template <class Value>
shown_value show_value(const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string>) {
        return std::string{value};
    } else if constexpr (std::is_same_v<Value, isolation>) {
        return std::string{isolation_names.at(static_cast<std::size_t>(value))};
    } else if constexpr (std::is_same_v<Value, bool> || std::is_enum_v<Value>) {
        return value != Value{};
    } else if constexpr (std::is_arithmetic_v<Value>) {
        return static_cast<long double>(value);
    } else if constexpr (std::is_same_v<Value, std::chrono::milliseconds>) {
        return show_value(value.count());
    } else if constexpr (requires { value.has_value(); }) {
        return value ? show_value(*value) : shown_value{};
    } else if constexpr (requires { value.second.native(); }) {
        return value.second.native();
    } else if constexpr (requires { value.first; }) {
        return show_value(value.first);
    } else if constexpr (std::ranges::range<Value>) {
        std::vector<std::string> texts;
        texts.reserve(value.size());
        for (const auto& item : value) {
            texts.push_back(std::get<std::string>(show_value(item)));
        }
        return texts;
    } else {
        return value != nullptr;
    }
}

/// `Part` is `request::settings`, or one of the structs in it.
template <class Part, class Member, class Value>
class typed_member final : public setting_member {
public:
    typed_member(Member Part::* member, value_form<Value> form)
        : setting_member(form.type, form.accepts_none), member_(member), read_(form.read) {}

    [[nodiscard]] const void* address(const settings& in) const override { return &of(in); }
    [[nodiscard]] bool equal(const settings& a, const settings& b) const override { return of(a) == of(b); }
    [[nodiscard]] shown_value show(const settings& in) const override { return show_value(of(in)); }

    void read(const boost::json::value& value, std::string_view field, settings& to) const override {
        if (accepts_none && value == "none") {
            of(to) = Member{};
        } else if constexpr (merges) {
            auto entries = read_(value, field);
            entries.merge(of(to));
            of(to) = std::move(entries);
        } else if constexpr (std::is_assignable_v<Member&, Value>) {
            of(to) = read_(value, field);
        } else {
            const auto entries = read_(value, field);
            of(to) = Member(entries.begin(), entries.end());
        }
    }

    void inherit(const settings& from, settings& to, bool has_own) const override {
        if constexpr (merges) {
            of(to).insert(of(from).begin(), of(from).end());
        } else if (!has_own) {
            of(to) = of(from);
        }
    }

    void hash(sha256& digest, const settings& in) const override {
        if constexpr (!std::is_same_v<Member, std::shared_ptr<workspaces>>) {
            hash_value(digest, of(in));
        }
    }

private:
    static constexpr bool merges = std::is_same_v<Member, std::map<std::string, std::string>> ||
                                   std::is_same_v<Member, std::map<std::string, std::filesystem::perms>>;

    [[nodiscard]] auto& of(auto& whole) const {
        if constexpr (std::is_same_v<Part, request::networking>) {
            return whole.network.*member_;
        } else if constexpr (std::is_same_v<Part, request::transfers>) {
            return whole.files.*member_;
        } else {
            return whole.*member_;
        }
    }

    Member Part::* member_;
    Value (*read_)(const boost::json::value&, std::string_view);
};

/// Without a form, only C++ can set the member.
template <class Part, class Member, class Value = Member>
std::shared_ptr<const setting_member> written_as(Member Part::* member, value_form<Value> form = {}) {
    return std::make_shared<typed_member<Part, Member, Value>>(member, form);
}

} // namespace cofferdam
