#include "engine/embedded_files.hpp"

#include "base/embed.hpp"

COFFERDAM_EMBED(cofferdam_sandbox_dockerfile, COFFERDAM_DOCKER_FOLDER "/sandbox/Dockerfile")
COFFERDAM_EMBED(cofferdam_data_dockerfile, COFFERDAM_DOCKER_FOLDER "/sandbox/data.Dockerfile")
COFFERDAM_EMBED(cofferdam_sandbox_build_script, COFFERDAM_DOCKER_FOLDER "/sandbox/build.sh")
COFFERDAM_EMBED(cofferdam_guest_dockerfile, COFFERDAM_DOCKER_FOLDER "/guest/Dockerfile")

namespace cofferdam {

std::string_view sandbox_dockerfile() {
    return cofferdam_sandbox_dockerfile();
}

std::string_view data_dockerfile() {
    return cofferdam_data_dockerfile();
}

std::string_view sandbox_build_script() {
    return cofferdam_sandbox_build_script();
}

std::string_view guest_dockerfile() {
    return cofferdam_guest_dockerfile();
}

} // namespace cofferdam
