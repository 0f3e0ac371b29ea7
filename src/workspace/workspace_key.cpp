#include "workspace/workspace_key.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"

namespace cofferdam::workspace {
namespace {

using namespace std::string_view_literals;

/// Stands between the tenant and the name. It is stored, and so never changes.
constexpr auto name_separator = "\0cofferdam-workspace\0"sv;

} // namespace

void check_name(std::string_view kind, const std::string& name) {
    if (name.empty() || name.size() > 1024) {
        throw failure{errc::invalid_request,
                      "a stored workspace needs a " + std::string{kind} + ", with a name of 1 to 1024 bytes"};
    }
}

void check_id(const workspace_id& id) {
    check_name("tenant", id.tenant);
    if (contains(id.tenant, name_separator)) {
        throw failure{errc::invalid_request, "a tenant must not contain " + quote(name_separator)};
    }
    if (id.name.size() > 255 || contains(id.name, "\0"sv)) {
        throw failure{errc::invalid_request, "a workspace's name may have at most 255 bytes, and no NUL"};
    }
}

std::string key_of(const workspace_id& id) {
    return id.name.empty() ? id.tenant : id.tenant + std::string{name_separator} + id.name;
}

workspace_id id_of(const std::string& key) {
    const auto position = key.rfind(name_separator);
    return position == std::string::npos
               ? workspace_id{key}
               : workspace_id{key.substr(0, position), key.substr(position + name_separator.size())};
}

std::string describe_workspace(const workspace_id& id) {
    return "the workspace " + (id.name.empty() ? "" : quote(id.name) + ' ') + "of " + quote(id.tenant);
}

} // namespace cofferdam::workspace
