#include "testing/faults.hpp"

#include <fstream>
#include <set>

#include <unistd.h>

namespace testing {
namespace {

namespace fs = std::filesystem;

/// Lists the kinds of this process's open descriptors, and its child processes.
std::string open_resources() {
    std::multiset<std::string> resources;
    for (const auto& entry : fs::directory_iterator{"/proc/self/fd"}) {
        std::error_code closed;
        const auto target = fs::read_symlink(entry.path(), closed).native();
        resources.insert(target.substr(0, target.find(":[")));
    }
    for (const auto& thread : fs::directory_iterator{"/proc/self/task"}) {
        std::ifstream children{thread.path() / "children"};
        REQUIRE(children.is_open());
        for (std::string pid; children >> pid;) {
            resources.insert("process " + pid);
        }
    }
    return join(resources);
}

options with_short_idle_timeout(options settings) {
    settings.pool.idle_timeout = 200ms;
    return settings;
}

} // namespace

options with_client_script(const folder& client_folder, const std::string& cases) {
    auto settings = test_options();
    settings.docker_program =
        client_folder.write("docker", "#!/bin/bash\ncd " + client_folder.path() + "\necho $1 >>calls\ncase $1 in\n" +
                                          cases + "\nesac\nexec docker \"$@\"\n");
    return settings;
}

recovery_rig::recovery_rig(const options& settings, request template_request)
    : rig(with_short_idle_timeout(settings)), template_request_(std::move(template_request)),
      list_containers_((settings.docker_host.empty() ? "" : "export DOCKER_HOST=" + settings.docker_host + "; ") +
                       "set -o pipefail; containers_of " + std::to_string(::getpid())) {
    run_once_and_drain();
    initial_resources_ = open_resources();
}

void recovery_rig::run_once_and_drain() {
    const auto nonce = random_name();
    CHECK(run_stdout(template_request_.with_script("echo " + nonce)) == nonce + '\n');
    // Wait until the runner has nothing left to do, and the engine has none of its containers.
    until([&] { return runner.stats().containers.total() == 0; });
    for (int tries = 0;; ++tries) {
        context.restart();
        context.run();
        const auto remaining = output_of(list_containers_);
        if (remaining.empty()) {
            return;
        }
        REQUIRE_MESSAGE(tries < 60, "these containers are left: ", remaining);
        run_for(500ms);
    }
}

void recovery_rig::check_recovered() {
    run_once_and_drain();
    CHECK(open_resources() == initial_resources_);
}

} // namespace testing
