#include "base/guarded_path.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"

#include <map>
#include <mutex>

namespace cofferdam {
namespace {

struct guard_list {
    using entries = std::multimap<std::string, std::string>;

    std::mutex mutex;
    entries what_by_path;
};

/// Each listing shares the ownership, since it may be destroyed after this file's static objects.
const std::shared_ptr<guard_list>& the_guard_list() {
    static const auto list = std::make_shared<guard_list>();
    return list;
}

/// Returns the entries at or below the real path `folder`.
guard_list::entries guards_in(const std::string& folder) {
    auto& list = *the_guard_list();
    const std::lock_guard lock{list.mutex};
    const auto [same, after_same] = list.what_by_path.equal_range(folder);
    guard_list::entries found{same, after_same};
    // '0' is the character after the slash.
    found.insert(list.what_by_path.lower_bound(folder + '/'), list.what_by_path.lower_bound(folder + '0'));
    return found;
}

} // namespace

struct guarded_path::listing {
    std::shared_ptr<guard_list> list = the_guard_list();
    std::vector<guard_list::entries::iterator> own;

    listing() = default;
    listing(const listing&) = delete;
    listing& operator=(const listing&) = delete;
    ~listing() {
        const std::lock_guard lock{list->mutex};
        for (const auto entry : own) {
            list->what_by_path.erase(entry);
        }
    }

    void add(const std::string& what, const std::filesystem::path& path) {
        const std::lock_guard lock{list->mutex};
        own.push_back(list->what_by_path.emplace(path.native(), what));
    }
};

guarded_path::guarded_path(const std::string& what, const std::filesystem::path& path) {
    if (path.empty()) {
        return;
    }
    const auto listed = std::make_shared<listing>();
    std::error_code ignored;
    std::filesystem::path real;
    for (const auto& name : absolute(path, ignored)) {
        real /= name;
        if (is_symlink(real, ignored)) {
            listed->add(what, real);
        }
        real = weakly_canonical(real, ignored);
    }
    listed->add(what, real);
    listing_ = listed;
}

void require_no_guarded_path(const std::string& folder, const std::string& folder_kind) {
    if (const auto found = guards_in(folder); !found.empty()) {
        const auto& [path, what] = *found.begin();
        throw failure{errc::invalid_request, what + ' ' + quote(path) + " is in " + folder_kind + ' ' + quote(folder) +
                                                 ", where commands can reach it; keep it elsewhere"};
    }
}

std::vector<std::string> guarded_paths_in(const std::filesystem::path& folder) {
    std::error_code error;
    const auto real = canonical(folder, error);
    std::vector<std::string> paths;
    for (const auto& [path, what] : error ? guard_list::entries{} : guards_in(real == "/" ? "" : real.native())) {
        paths.push_back(path == real ? "" : std::filesystem::path{path}.lexically_relative(real).native());
    }
    return paths;
}

} // namespace cofferdam
