#include "runner/mounts.hpp"

#include "base/background.hpp"
#include "base/guarded_path.hpp"
#include "base/text.hpp"
#include "runner/validation.hpp"

namespace cofferdam::detail {
namespace {

awaitable<std::map<std::string, host_folder>> look_up_mounts(const request::settings& settings) {
    std::map<std::string, host_folder> found;
    const std::function<void()> look_up = [&] {
        for (const auto& [path, folder] : settings.mounts) {
            found.emplace(path, resolve_host_folder("the mounted folder", folder));
        }
    };
    if (!settings.mounts.empty()) {
        co_await offload(look_up);
    }
    co_return found;
}

} // namespace

awaitable<void> resolve_mounts(request::settings& settings) {
    const auto found = co_await look_up_mounts(settings);
    for (const auto& [path, folder] : found) {
        require_no_guarded_path(folder.path, "the mounted folder");
        settings.mounts[path] = folder.path;
    }
}

awaitable<std::map<std::string, host_folder>> identify_mounts(const request::settings& settings) {
    auto found = co_await look_up_mounts(settings);
    for (const auto& [path, folder] : found) {
        if (const auto& checked = settings.mounts.at(path).native(); folder.path != checked) {
            throw failure{errc::invalid_request,
                          "the mounted folder " + quote(checked) + " has been replaced by a link"};
        }
    }
    co_return found;
}

} // namespace cofferdam::detail
