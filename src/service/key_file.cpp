#include "service/key_file.hpp"

#include "base/bounded_json.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "network/endpoints.hpp"
#include "posix/files.hpp"
#include "posix/staged_file.hpp"
#include "request/trust.hpp"
#include "serve/parameters.hpp"

#include <boost/json/serialize.hpp>

#include <charconv>
#include <cmath>
#include <set>

#include <sys/file.h>
#include <sys/stat.h>

namespace cofferdam::service {
namespace {

constexpr std::size_t max_key_file_bytes = 16UL << 20U;

const boost::json::object& read_object(const boost::json::value& value, std::string_view name) {
    return value.is_object() ? value.get_object()
                             : throw std::invalid_argument{std::string{name} + " must be an object"};
}

boost::json::object read_bounds(const boost::json::value& value, std::string_view name) {
    const auto& fields = read_object(value, name);
    for (const auto& field : fields) {
        const auto is_its_row = [&](const setting& row) { return can_bound(row) && row.field() == field.key(); };
        if (std::ranges::none_of(all_settings(), is_its_row)) {
            throw std::invalid_argument{"a key has no bound " + quote(field.key()) +
                                        "; bounds are named as a request's limits in JSON, such as timeout_ms"};
        }
    }
    const auto most = rpc::request_from_json(fields);
    static_cast<void>(network::allow_list{most.values().network.allowed_hosts});
    if (most.values().memory.value_or(UINT64_MAX) < min_memory_bytes) {
        throw std::invalid_argument{"memory is in bytes unless it has a unit, and must be at least " +
                                    std::to_string(min_memory_bytes >> 20U) + 'm'};
    }
    return fields;
}

key_record read_key(const boost::json::value& value) {
    static constexpr auto known =
        std::to_array<std::string_view>({"sha256", "tenant", "created", "operator", "allow_root", "images", "snapshots",
                                         "max_runs", "max_sandboxes", "max_workspaces", "bounds"});
    const serve::parameters fields{read_object(value, "it"), known};
    rpc::check_known_fields(fields.fields, known);
    key_record key;
    key.sha256 = fields.required("sha256", read_text);
    if (key.sha256.size() != 64 || key.sha256.find_first_not_of("0123456789abcdef") != std::string::npos) {
        throw std::invalid_argument{"sha256 must be 64 hexadecimal digits in lower case"};
    }
    key.tenant = fields.required("tenant", read_name);
    key.created = fields.optional("created", read_text);
    key.is_operator = fields.optional("operator", read_flag);
    key.allows_root = fields.optional("allow_root", read_flag);
    key.images = fields.optional("images", read_texts);
    key.snapshots = fields.optional("snapshots", read_texts);
    key.limits.runs = fields.optional("max_runs", read_count, key.limits.runs);
    key.limits.sandboxes = fields.optional("max_sandboxes", read_count, key.limits.sandboxes);
    key.limits.workspaces = fields.optional("max_workspaces", read_count, key.limits.workspaces);
    key.bounds = fields.optional("bounds", read_bounds);
    return key;
}

/// Boost.JSON would write 1.5 as 1.5E0, in a file that people edit.
std::string format_bounds(const boost::json::object& bounds) {
    json_object fields;
    for (const auto& [name, value] : bounds) {
        std::array<char, 32> digits{};
        if (value.is_double()) {
            std::to_chars(digits.data(), digits.data() + digits.size() - 1, value.get_double());
        }
        fields.raw(name, value.is_double() ? digits.data() : boost::json::serialize(value));
    }
    return fields.finish();
}

void replace_key_file(const descriptor& folder, const std::filesystem::path& file, std::string_view text) {
    struct stat old{};
    const bool exists = ::stat(file.c_str(), &old) == 0;
    staged_file staged{folder, 0600};
    const int fd = staged.file().get();
    // The service may run as another user than the one who adds a key.
    const auto keep_access = [&] {
        return (::fchown(fd, old.st_uid, old.st_gid) == 0 || errno == EPERM) && ::fchmod(fd, old.st_mode & 0777U) == 0;
    };
    if (fd < 0 || (exists && !keep_access()) || !write_all(fd, text) || ::fsync(fd) != 0 ||
        !staged.commit(file.filename()) || ::fsync(folder.get()) != 0) {
        throw_errno("write", file.native());
    }
}

} // namespace

bool can_bound(const setting& row) {
    return (row.trust.holds == trust::at_most.holds && row.scope != setting_scope::admission) ||
           row.name == "timeout" || row.name == "allow_host";
}

boost::json::object bounds_of(const request::settings& most) {
    boost::json::object bounds;
    for (const auto& row : all_settings()) {
        if (!can_bound(row) || !row.is_set(most)) {
            continue;
        }
        const auto shown = row.show(most);
        auto& bound = bounds[row.field()] = "none";
        if (const auto* texts = std::get_if<std::vector<std::string>>(&shown)) {
            bound = boost::json::array(texts->begin(), texts->end());
        } else if (const auto* number = std::get_if<long double>(&shown)) {
            bound = std::trunc(*number) == *number ? boost::json::value(static_cast<std::int64_t>(*number))
                                                   : boost::json::value(static_cast<double>(*number));
        }
    }
    return bounds;
}

// A key has 192 random bits, so a slow or salted hash would add nothing.
std::string hash_of_key(std::string_view key) {
    sha256 digest;
    digest.add(key);
    return to_hex(digest.finish());
}

std::vector<key_record> parse_keys(std::string_view text) {
    std::vector<key_record> keys;
    if (without_byte_order_mark(text).find_first_not_of(" \t\r\n") == std::string_view::npos) {
        return keys;
    }
    const auto parsed = parse_bounded_json(text, 8, json_style::handwritten).value;
    rpc::check_known_fields(read_object(parsed, "the file"), std::to_array<std::string_view>({"version", "keys"}));
    if (member(parsed, "version") != 1 || !member(parsed, "keys").is_array()) {
        throw std::invalid_argument{R"(it must have "version": 1, and an array "keys")"};
    }
    std::set<std::string> hashes;
    for (const auto& item : items(member(parsed, "keys"))) {
        const auto place = "key " + std::to_string(keys.size() + 1) + ": ";
        try {
            keys.push_back(read_key(item));
        } catch (const std::invalid_argument& thrown) {
            throw std::invalid_argument{place + thrown.what()};
        }
        if (!hashes.insert(keys.back().sha256).second) {
            throw std::invalid_argument{place + "an earlier key has the same sha256"};
        }
    }
    return keys;
}

std::string format_key(const key_record& key) {
    json_object fields;
    fields.text("sha256", key.sha256);
    fields.text("tenant", key.tenant);
    fields.text("created", key.created);
    fields.flag("operator", key.is_operator);
    fields.flag("allow_root", key.allows_root);
    fields.texts("images", key.images);
    fields.texts("snapshots", key.snapshots);
    for (const auto& [name, limit] : {std::pair{"max_runs", key.limits.runs},
                                      {"max_sandboxes", key.limits.sandboxes},
                                      {"max_workspaces", key.limits.workspaces}}) {
        fields.raw(name, limit == SIZE_MAX ? "null" : std::to_string(limit));
    }
    fields.raw("bounds", format_bounds(key.bounds));
    return fields.finish();
}

std::string format_keys(const std::vector<key_record>& keys) {
    const auto on_own_line = [](const key_record& key) { return "\n  " + format_key(key); };
    auto list = json_array(keys, on_own_line);
    return R"({"version": 1, "keys": )" + list.insert(list.size() - 1, "\n") + "}\n";
}

std::vector<key_record> load_keys(const std::filesystem::path& file) {
    try {
        return parse_keys(read_rest(open_file(file, O_RDONLY | O_NONBLOCK), file.native(), max_key_file_bytes));
    } catch (const std::invalid_argument& thrown) {
        throw std::invalid_argument{"the key file " + quote(file.native()) + " is not valid: " + thrown.what()};
    }
}

void change_keys(const std::filesystem::path& file, const std::function<void(std::vector<key_record>&)>& change) {
    const auto target = std::filesystem::weakly_canonical(std::filesystem::absolute(file));
    // The lock is on the folder, because the file is replaced.
    const auto folder = open_file(target.parent_path(), O_RDONLY | O_DIRECTORY);
    if (::flock(folder.get(), LOCK_EX) != 0) {
        throw_errno("lock", target.parent_path().native());
    }
    auto keys = std::filesystem::exists(target) ? load_keys(target) : std::vector<key_record>{};
    change(keys);
    const auto text = format_keys(keys);
    if (parse_keys(text) != keys) {
        throw std::invalid_argument{"a tenant and a pattern must be UTF-8 text"};
    }
    replace_key_file(folder, target, text);
}

std::string create_key(const std::filesystem::path& file, key_record record) {
    auto key = "cdk_" + random_name(48);
    record.sha256 = hash_of_key(key);
    record.created = to_timestamp(std::chrono::system_clock::now());
    change_keys(file, [&](auto& keys) { keys.push_back(record); });
    return key;
}

} // namespace cofferdam::service
