#include "testing/faults.hpp"

#include <fstream>
#include <set>

#include <unistd.h>

namespace testing {
namespace {

namespace fs = std::filesystem;

/// The kinds of this process's descriptors, and its children.
std::string holdings() {
    std::multiset<std::string> all;
    for (const auto& entry : fs::directory_iterator{"/proc/self/fd"}) {
        std::error_code closed;
        const auto target = fs::read_symlink(entry.path(), closed).native();
        all.insert(target.substr(0, target.find(":[")));
    }
    for (const auto& thread : fs::directory_iterator{"/proc/self/task"}) {
        std::ifstream children{thread.path() / "children"};
        REQUIRE(children.is_open());
        for (std::string pid; children >> pid;) {
            all.insert("process " + pid);
        }
    }
    return join(all);
}

options without_idlers(options settings) {
    settings.pool.idle_timeout = 200ms;
    return settings;
}

} // namespace

options with_client(const folder& home, const std::string& cases) {
    auto settings = test_options();
    settings.docker_program =
        home.write("docker", "#!/bin/bash\ncd " + home.path() + "\necho $1 >>calls\ncase $1 in\n" + cases +
                                 "\nesac\nexec docker \"$@\"\n");
    return settings;
}

recovering::recovering(const options& settings, request::settings model)
    : rig(without_idlers(settings)), model_(std::move(model)),
      list_containers_((settings.docker_host.empty() ? "" : "export DOCKER_HOST=" + settings.docker_host + "; ") +
                       "set -o pipefail; containers_of " + std::to_string(::getpid())) {
    prove_and_empty();
    held_ = holdings();
}

void recovering::prove_and_empty() {
    const auto nonce = random_name();
    auto asked = model_;
    asked.script = "echo " + nonce;
    CHECK(out(request{std::move(asked)}) == nonce + '\n');
    // Until the runner has nothing left to do, and the engine has nothing left of it.
    until([&] { return runner.stats().containers.total() == 0; });
    for (int tries = 0;; ++tries) {
        context.restart();
        context.run();
        const auto left = output_of(list_containers_);
        if (left.empty()) {
            return;
        }
        REQUIRE_MESSAGE(tries < 60, "these containers are left: ", left);
        run_for(500ms);
    }
}

void recovering::check_recovered() {
    prove_and_empty();
    CHECK(holdings() == held_);
}

} // namespace testing
