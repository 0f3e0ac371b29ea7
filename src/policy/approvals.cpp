// Issues and redeems approval tokens.
//
// A token is "cfd1.EXPIRY.NONCE.SIGNATURE". EXPIRY is in milliseconds since 1970; NONCE and SIGNATURE are hexadecimal.
// The "EXPIRY.NONCE" part is called the token's serial. The signature also covers the approval id, which the token does
// not contain.

#include "base/digest.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"

#include <cofferdam/approvals.hpp>

#include <charconv>
#include <mutex>
#include <set>

#include <fcntl.h>

namespace cofferdam::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr std::string_view token_prefix = "cfd1.";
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

template <class Value>
void hash_value(sha256& digest, const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
        digest.add_field(value);
    } else if constexpr (std::is_same_v<Value, std::filesystem::path>) {
        digest.add_field(value.native());
    } else if constexpr (requires { value.has_value(); }) {
        hash_value(digest, value.has_value());
        if (value) {
            hash_value(digest, *value);
        }
    } else if constexpr (std::ranges::range<Value>) {
        hash_value(digest, value.size());
        for (const auto& item : value) {
            hash_value(digest, item);
        }
    } else if constexpr (requires { value.second; }) {
        hash_value(digest, value.first);
        hash_value(digest, value.second);
    } else {
        static_assert(std::is_trivially_copyable_v<Value> && sizeof value <= 8);
        digest.add_field({reinterpret_cast<const char*>(&value), sizeof value});
    }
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

std::string approvals::id_of(const request::settings& settings) const {
    // The structured bindings name every setting, so that a new setting does not compile until it is listed here.
    // `stored` is not hashed, because `workspace` holds the stored workspace's folder. Tokens outlive releases, so a
    // new setting may affect the hash only when it differs from its default.
    const auto& [script, argv, input, streams_input, env, cwd, workspace, stored, workspace_access, workspace_mount,
                 image, isolation, tenant, tool, intent, workflow_state, approval_token, priority, timeout,
                 termination_grace, queue_timeout, memory, cpus, pids, file_size, scratch_size, scratch_executable,
                 output_limit, on_overflow, network, files, shell, terminal, timeout_given, user, writable_root,
                 as_built, warm_python, preload, given, cpu_time, stack_size, deadline, label, mounts, merge_output,
                 disk, workspace_root] = settings;
    const auto& [copied_in, written, collected, copied_out, modes] = files;
    const auto& [api_bridge, api_methods, api_paths, api_headers, allowed_hosts, name, audience, scopes] = network;
    // Tokens of format 1 have 1 GiB for a `file_size` that was not set.
    const auto hashed_file_size = file_size || given.file_size ? file_size : 1UL << 30U;
    sha256 digest;
    const auto hash_all = [&](const auto&... values) { (hash_value(digest, values), ...); };
    hash_all(script, argv, input, streams_input, env, cwd, workspace, workspace_access, workspace_mount, image,
             isolation, tenant, tool, intent, workflow_state, priority, timeout, termination_grace, queue_timeout,
             memory, cpus, pids, hashed_file_size, scratch_size, scratch_executable, output_limit, on_overflow,
             copied_in, written, collected, copied_out, shell, terminal, api_bridge, api_methods, api_paths,
             api_headers, allowed_hosts, name, audience, scopes);
    const auto hash_if_set = [&]<class Value>(std::string_view field, const Value& value) {
        if (value != Value{}) {
            hash_all(field, value);
        }
    };
    hash_if_set("user", user);
    hash_if_set("writable_root", writable_root);
    hash_if_set("as_built", as_built);
    // `warm_python` is not hashed, because the command is the same without it.
    hash_if_set("preload", preload);
    hash_if_set("cpu_time", cpu_time);
    hash_if_set("stack_size", stack_size);
    hash_if_set("modes", modes);
    hash_if_set("mounts", mounts);
    hash_if_set("merge_output", merge_output);
    if (disk != request::settings{}.disk) {
        hash_all(std::string_view{"disk"}, disk);
    }
    // `deadline` and `label` are not hashed, because a caller who tries again may have new ones. `workspace_root` can
    // only refuse a request.
    // The hash is keyed, so that an id in a log is of no help in guessing a secret in the request.
    return to_hex(hmac_sha256(state_->key, "id." + digest.finish())).substr(0, id_digits);
}

std::string approvals::redeem(std::string_view token, std::string_view approval_id) {
    if (!token.starts_with(token_prefix) || token.size() <= token_prefix.size() + signature_digits + 1) {
        return "the approval token is malformed";
    }
    const std::string serial{
        token.substr(token_prefix.size(), token.size() - token_prefix.size() - signature_digits - 1)};
    if (!same_secret(token, state_->sign(serial, approval_id))) {
        return "the approval token was not issued for this request and tenant";
    }
    if (now() >= expiry_of(serial)) {
        return "the approval token has expired";
    }
    return state_->mark_used(serial) ? "" : "the approval token has been used";
}

} // namespace cofferdam::policy
