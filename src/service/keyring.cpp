#include "service/keyring.hpp"

#include <sys/stat.h>

namespace cofferdam::service {

keyring::keyring(std::filesystem::path file, request options, tenant_table& tenants,
                 std::function<void(std::string_view)> warn)
    : file_(std::move(file)), options_(std::move(options)), tenants_(tenants), warn_(std::move(warn)),
      stamp_(current_stamp()) {
    load();
}

keyring::file_stamp keyring::current_stamp() const {
    struct stat status{};
    const int error = ::stat(file_.c_str(), &status) == 0 ? 0 : errno;
    return {error, static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec,
            status.st_ctim.tv_nsec};
}

void keyring::load() {
    const auto records = stamp_.front() == ENOENT ? std::vector<key_record>{} : load_keys(file_);
    std::multimap<std::string, std::shared_ptr<grant>> earlier{accepted_.begin(), accepted_.end()};
    for (auto& key : std::exchange(removed_, {})) {
        earlier.emplace(key->record.sha256, std::move(key));
    }
    accepted_.clear();
    std::set<std::string_view> seen;
    std::set<std::string_view> ordinary;
    for (const auto& record : records) {
        auto& owner = tenants_.by_name[record.tenant];
        owner.code_slots.set_capacity(tenants_.cores);
        const auto [first, last] = earlier.equal_range(record.sha256);
        const auto same = std::find_if(first, last, [&](const auto& entry) { return entry.second->record == record; });
        accepted_[record.sha256] =
            same != last ? earlier.extract(same).mapped() : std::make_shared<grant>(record, owner, options_);

        // With the lowest of each limit, no key can exceed its own.
        auto& limits = owner.limits = seen.insert(record.tenant).second ? record.limits : owner.limits;
        limits.runs = std::min(limits.runs, record.limits.runs);
        limits.sandboxes = std::min(limits.sandboxes, record.limits.sandboxes);
        limits.workspaces = std::min(limits.workspaces, record.limits.workspaces);
        if (!record.is_operator) {
            ordinary.insert(record.tenant);
        }
    }
    tenants_.with_keys = ordinary.size();
    for (auto& [hash, key] : earlier) {
        removed_.push_back(std::move(key));
    }
}

void keyring::follow_file() {
    const auto before = std::exchange(stamp_, current_stamp());
    if (before == stamp_) {
        return;
    }
    try {
        load();
        if (!std::exchange(problem_, {}).empty()) {
            warn_("the key file is valid again");
        }
    } catch (const std::exception& thrown) {
        if (std::exchange(problem_, thrown.what()) != thrown.what()) {
            warn_(std::string{"no key is accepted until this is mended: "} + thrown.what());
        }
    }
}

std::shared_ptr<grant> keyring::find(std::string_view key) {
    follow_file();
    const auto found = accepted_.find(hash_of_key(key));
    return is_readable() && found != accepted_.end() ? found->second : nullptr;
}

bool keyring::revoke_removed() {
    // The cause may have passed, as when the process was out of descriptors.
    stamp_ = is_readable() ? stamp_ : file_stamp{};
    follow_file();
    if (std::exchange(stamp_at_last_call_, stamp_) != stamp_ || removed_.empty()) {
        return false;
    }
    for (const auto& key : std::exchange(removed_, {})) {
        key->is_revoked = true;
        key->mcp_tools.reset();
    }
    return true;
}

} // namespace cofferdam::service
