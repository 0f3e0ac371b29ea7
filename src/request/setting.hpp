#pragma once

// The table of a request's settings, which is in table.cpp. The options, the JSON fields, inheritance, the trust rules,
// the audit log, approval ids, Python's types and the manual's table all follow from it.

#include <cofferdam/request.hpp>

#include <boost/json/fwd.hpp>

#include <array>
#include <span>
#include <variant>

namespace cofferdam {

/// The lowest `memory` that Docker accepts.
inline constexpr std::uint64_t min_memory_bytes = 6UL << 20U;

class sha256;

/// Tells what a setting describes, which decides what it means in a sandbox.
enum class setting_scope {
    container, ///< It is fixed when the sandbox is opened. A command may only repeat it.
    admission, ///< It says how a run or a sandbox gets its turn and its container. Commands do not inherit it.
    command,   ///< The sandbox's value is the default for its commands.
    call,      ///< It belongs to one command, and a sandbox has none.
};

/// Tells how a value is written in JSON, as an option and in Python. Only C++ can set one of type `none`, and an
/// option may be repeated from `texts` on.
// clang-format off
enum class value_type {
    none, text, user, host_folder, isolation, flag, integer, count, number, size, time,
    texts, text_map, mounts, bytes, files, modes, copies_in, copies_out
};
// clang-format on

/// What may be shown of a value. It has no content of a file, an input, a variable or a header.
using shown_value = std::variant<std::monostate, bool, long double, std::string, std::vector<std::string>>;

/// One member of `request::settings`, whatever its type.
class setting_member {
public:
    using settings = request::settings;

    setting_member(value_type written_as, bool takes_none) : type(written_as), accepts_none(takes_none) {}
    virtual ~setting_member() = default;

    [[nodiscard]] virtual const void* address(const settings& in) const = 0;
    /// Stores a JSON value that is not null, or throws `std::invalid_argument`, which calls it `field`.
    virtual void read(const boost::json::value& value, std::string_view field, settings& to) const = 0;
    /// Copies the value, unless `to` has its own. Variables, headers and files are added to its own.
    virtual void inherit(const settings& from, settings& to, bool has_own) const = 0;
    [[nodiscard]] virtual bool equal(const settings& a, const settings& b) const = 0;
    [[nodiscard]] virtual shown_value show(const settings& in) const = 0;
    virtual void hash(sha256& digest, const settings& in) const = 0;

    const value_type type;
    const bool accepts_none; ///< Whether "none" turns it off.
};

struct setting;

/// Says whether a value is acceptable beside another request's.
struct comparison {
    bool (*holds)(const setting& row, const request::settings& asked, const request::settings& other);
    std::string_view text; ///< The values for which it holds, for the manual.
};

/// What only some rows of the table have.
struct setting_details {
    std::string_view placeholder = {}; ///< What the option's value is called, if its type says too little.
    std::string_view setter = {};      ///< The C++ setter, if it has another name.
    bool hashed = true;                ///< Whether an approval is bound to it.
    /// Its name in the audit log, if it is recorded. Audit what widens a command's reach, and what names a run.
    std::string_view audited_as = {};
    /// When it is recorded, if not just whenever it differs from its default.
    bool (*audited_if)(const request::settings&) = nullptr;
    /// What it amounts to, if that depends on other settings.
    bool (*effective)(const request::settings&) = nullptr;
};

/// One row of the table.
struct setting : setting_details {
    setting(std::string_view keyword, setting_scope applies_to, std::shared_ptr<const setting_member> stored_in,
            comparison rule, std::string_view meaning, const setting_details& details = {})
        : setting_details(details), name(keyword), scope(applies_to), member(std::move(stored_in)), trust(rule),
          help(meaning) {}

    /// The keyword in Python. The JSON field and the option are made from it.
    std::string_view name;
    setting_scope scope;
    std::shared_ptr<const setting_member> member;
    /// What a request that is not trusted may ask for, beside the program's options. See trust.hpp.
    comparison trust;
    std::string_view help;

    /// Returns the name in JSON, which for a time has its unit.
    [[nodiscard]] std::string field() const;
    [[nodiscard]] bool has_option() const { return scope != setting_scope::call && member->type != value_type::none; }
    [[nodiscard]] std::string option() const;
    /// Returns what the option's value is called, such as "SIZE".
    [[nodiscard]] std::string_view value_name() const;
    [[nodiscard]] bool is_set(const request::settings& in) const;
    [[nodiscard]] bool is_default(const request::settings& in) const;
    [[nodiscard]] shown_value show(const request::settings& in) const;
    /// Returns the default as it is written in an option, or an empty string if it is off or empty.
    [[nodiscard]] std::string default_text() const;
    /// Sets it from a JSON value that is not null, or throws `std::invalid_argument`, which calls that `field`.
    void read(const boost::json::value& value, std::string_view field, request& to) const;
};

std::span<const setting> all_settings();

/// These two throw `std::logic_error` if there is no such row.
const setting& setting_named(std::string_view name);
const setting& setting_at(const request::settings& in, const void* member);

/// Returns the row's bit in `request::settings::given`.
inline std::size_t index_of(const setting& row) {
    return static_cast<std::size_t>(&row - all_settings().data());
}

/// Returns whether `member`, which is a part of `in`, has been set.
template <class Member>
bool is_set(const request::settings& in, const Member& member) {
    return setting_at(in, &member).is_set(in);
}

/// The isolation modes by their names, in the order of the enumerators.
inline constexpr std::array<std::string_view, 3> isolation_names{"fresh", "reuse", "clean"};

/// Lets library code change a request in place.
struct detail::request_access {
    static request::contents& values_of(request& req) { return req.values_; }
    static void record(request& req, const void* member) { req.record(member); }
};

} // namespace cofferdam
