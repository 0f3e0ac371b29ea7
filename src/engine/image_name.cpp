#include "engine/image_name.hpp"

namespace cofferdam {
namespace {

std::string_view without_default_registry(std::string_view name) {
    // Podman puts "localhost/" before the name of an image that it has not pulled.
    for (const std::string_view prefix : {"localhost/", "index.docker.io/", "docker.io/", "library/"}) {
        name.remove_prefix(name.starts_with(prefix) ? prefix.size() : 0);
    }
    return name;
}

} // namespace

std::string_view repository_of(std::string_view name) {
    // A colon before the last slash begins the registry's port.
    const auto last_slash = name.rfind('/');
    return name.substr(0, name.find_first_of(":@", last_slash == std::string_view::npos ? 0 : last_slash));
}

std::string with_default_tag(std::string_view name) {
    return std::string{name} + (repository_of(name) == name ? ":latest" : "");
}

bool same_image_name(std::string_view first, std::string_view second) {
    return with_default_tag(without_default_registry(first)) == with_default_tag(without_default_registry(second));
}

} // namespace cofferdam
