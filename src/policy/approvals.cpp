// Issues and redeems approval tokens.
//
// A token is "cfd1.EXPIRY.NONCE.SIGNATURE". EXPIRY is in milliseconds since 1970; NONCE and SIGNATURE are hexadecimal.
// The "EXPIRY.NONCE" part is called the token's serial. The signature also covers the approval id, which the token does
// not contain.

#include "base/digest.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"
#include "request/setting.hpp"

#include <cofferdam/approvals.hpp>

#include <algorithm>
#include <charconv>
#include <mutex>
#include <set>
#include <sstream>

#include <fcntl.h>

namespace cofferdam::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr std::string_view token_prefix = "cfd1.";
constexpr std::string_view foreign_token = "the approval token was not issued for this request and tenant";
constexpr std::size_t key_digits = 64;
constexpr std::size_t id_digits = 48;
constexpr std::size_t signature_digits = 64;

/// A used token is remembered for this long after it expires, in case the clock is set back.
constexpr auto clock_rollback_allowance = 24h;

milliseconds now() {
    return std::chrono::floor<milliseconds>(std::chrono::system_clock::now().time_since_epoch());
}

bool is_hex(std::string_view text, std::size_t digits) {
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Returns the expiry time in a token's serial, "EXPIRY.NONCE".
milliseconds expiry_of(std::string_view serial) {
    std::int64_t expiry = 0;
    std::from_chars(serial.data(), serial.data() + serial.size(), expiry);
    return milliseconds{expiry};
}

std::string load_or_create_key(const std::string& folder) {
    const auto path = folder + "/key.v1";
    if (::access(path.c_str(), F_OK) != 0) {
        // The key is written to a temporary file and then linked into place, so that processes that start together
        // agree on one complete key.
        const auto temporary_path = path + '.' + random_name();
        const auto file = open_file(temporary_path, O_WRONLY | O_CREAT | O_EXCL);
        write_whole(file, random_name(key_digits) + '\n', temporary_path);
        if (::fsync(file.get()) != 0 || (::link(temporary_path.c_str(), path.c_str()) != 0 && errno != EEXIST)) {
            throw_errno("make", path);
        }
        ::unlink(temporary_path.c_str());
    }
    auto key = one_line(read_rest(open_file(path, O_RDONLY), path, 1024));
    if (!is_hex(key, key_digits)) {
        throw std::runtime_error{quote(path) + " must hold 64 hexadecimal digits; delete it to get a new key"};
    }
    return key;
}

// Issued tokens depend on the order of these two lists, so neither ever changes. A new setting needs no entry.
// clang-format off
constexpr std::array always_hashed{
    "stdin", "env", "cwd", "workspace", "read_only", "workspace_mount", "image", "isolation", "tenant", "tool", "intent",
    "workflow_state", "priority", "timeout", "grace", "queue_timeout", "memory", "cpus", "pids", "file_size",
    "scratch_size", "scratch_noexec", "output_limit", "stop_at_output_limit", "copy_in", "files", "collect", "copy_out",
    "shell", "terminal", "api_bridge", "api_method", "api_path", "api_headers", "allow_host", "network",
    "token_audience", "token_scope"};
constexpr std::array hashed_next{
    "user", "writable_root", "as_built", "preload", "cpu_time", "stack_size", "file_modes", "mounts", "merge_output"};
// clang-format on

/// Returns the other settings that an approval is bound to: those of `hashed_next`, and then the rest by name. They
/// count only where they differ from their defaults, so that a new one leaves earlier ids as they are.
std::vector<const setting*> settings_hashed_if_changed() {
    std::vector<const setting*> rows;
    for (const auto& row : all_settings()) {
        if (row.hashed && std::ranges::count(always_hashed, row.name) == 0) {
            rows.push_back(&row);
        }
    }
    std::ranges::sort(
        rows, {}, [](const setting* row) { return std::pair{std::ranges::find(hashed_next, row->name), row->name}; });
    return rows;
}

} // namespace

struct approvals::state {
    std::string folder;
    std::string key;
    std::mutex mutex;
    std::set<std::string> used_serials; ///< Records the redeemed tokens when there is no folder.
    milliseconds next_pruning{};

    [[nodiscard]] std::string sign(std::string_view serial, std::string_view approval_id) const {
        const auto body = std::string{token_prefix}.append(serial).append(".");
        return body + to_hex(hmac_sha256(key, body + std::string{approval_id}));
    }

    /// Records that the token with this serial has been used. Returns false if it had been used before.
    bool mark_used(const std::string& serial) {
        const std::lock_guard lock{mutex};
        if (now() >= next_pruning) {
            next_pruning = now() + 1h;
            prune_expired();
        }
        if (folder.empty()) {
            return used_serials.insert(serial).second;
        }
        const auto used_folder = open_file(folder + "/used", O_RDONLY | O_DIRECTORY);
        const descriptor marker_file{
            ::openat(used_folder.get(), serial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
        if (marker_file ? ::fsync(used_folder.get()) != 0 : errno != EEXIST) {
            throw_errno("record the token's use in", folder);
        }
        return static_cast<bool>(marker_file);
    }

    void prune_expired() {
        const auto is_stale = [](std::string_view serial) {
            return expiry_of(serial) + clock_rollback_allowance < now();
        };
        std::erase_if(used_serials, is_stale);
        if (!folder.empty()) {
            for (const auto& marker_file : std::filesystem::directory_iterator{folder + "/used"}) {
                if (is_stale(marker_file.path().filename().native())) {
                    ::unlink(marker_file.path().c_str());
                }
            }
        }
    }
};

approvals::approvals() : state_(std::make_unique<state>()) {
    state_->key = random_name(key_digits);
}

approvals::approvals(const std::filesystem::path& folder) : state_(std::make_unique<state>()) {
    make_private_folder(folder);
    state_->folder = std::filesystem::canonical(folder);
    make_private_folder(state_->folder + "/used");
    state_->key = load_or_create_key(state_->folder);
}

approvals::~approvals() = default;

const std::string& approvals::folder() const {
    return state_->folder;
}

std::string approvals::issue(std::string_view approval_id, milliseconds valid_for) const {
    if (!is_hex(approval_id, id_digits)) {
        throw std::invalid_argument{quote(approval_id) + " is not an approval id, which has 48 hexadecimal digits"};
    }
    if (valid_for <= 0ms) {
        throw std::invalid_argument{"a token must be valid for more than 0 ms"};
    }
    const auto expiry = now() + std::min<milliseconds>(valid_for, std::chrono::years{10});
    return state_->sign(std::to_string(expiry.count()) + '.' + random_name(32), approval_id);
}

std::string approvals::id_of(const request& req) const {
    const auto& values = req.values();
    sha256 digest;
    hash_value(digest, values.script);
    hash_value(digest, values.argv);
    for (const std::string_view name : always_hashed) {
        // Format 1 has 1 GiB for a `file_size` that was not set.
        if (name == "file_size" && !is_set(values, values.file_size)) {
            hash_value(digest, std::optional{1UL << 30U});
        } else {
            setting_named(name).member->hash(digest, values);
        }
        if (name == "stdin") {
            hash_value(digest, values.streams_input);
        }
    }
    static const auto hashed_if_changed = settings_hashed_if_changed();
    for (const auto* row : hashed_if_changed) {
        if (!row->is_default(values)) {
            hash_value(digest, row->name == "file_modes" ? "modes" : row->name);
            row->member->hash(digest, values);
        }
    }
    // The hash is keyed, so that an id in a log is of no help in guessing a secret in the request.
    return to_hex(hmac_sha256(state_->key, "id." + digest.finish())).substr(0, id_digits);
}

std::string approvals::redeem(std::string_view tokens, std::string_view approval_id) {
    std::string problem;
    std::istringstream parts{std::string{tokens}};
    for (std::string token; parts >> token;) {
        auto found = redeem_one(token, approval_id);
        if (found.empty()) {
            return "";
        }
        // The token that was issued for this request has the most useful problem.
        if (problem.empty() || problem == foreign_token) {
            problem = std::move(found);
        }
    }
    return problem.empty() ? "the approval token is malformed" : problem;
}

std::string approvals::redeem_one(std::string_view token, std::string_view approval_id) {
    if (!token.starts_with(token_prefix) || token.size() <= token_prefix.size() + signature_digits + 1) {
        return "the approval token is malformed";
    }
    const std::string serial{
        token.substr(token_prefix.size(), token.size() - token_prefix.size() - signature_digits - 1)};
    if (!same_secret(token, state_->sign(serial, approval_id))) {
        return std::string{foreign_token};
    }
    if (now() >= expiry_of(serial)) {
        return "the approval token has expired";
    }
    return state_->mark_used(serial) ? "" : "the approval token has been used";
}

} // namespace cofferdam::policy
