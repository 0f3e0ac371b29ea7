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

bool is_valid_image_name(std::string_view name) {
    constexpr std::string_view allowed = "._-/:@0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    return !name.empty() && name.size() <= 1024 && name.find_first_not_of(allowed) == std::string_view::npos &&
           allowed.find(name.front()) >= allowed.find('0');
}

std::string shortest_image_name(std::string_view name) {
    return with_default_tag(without_default_registry(name));
}

bool same_image_name(std::string_view first, std::string_view second) {
    return shortest_image_name(first) == shortest_image_name(second);
}

} // namespace cofferdam
