#pragma once

// Tools for the tests that need the cluster of scripts/test-cluster.

#include "testing/sandbox_rig.hpp"

namespace testing {

/// Runs a script whose kubectl may do anything, and returns its stdout.
inline std::string as_admin(const std::string& script) {
    return output_of("set -e; export KUBECONFIG=$ADMIN_KUBECONFIG; " + script);
}

/// A script's function that prints the ids of the `kubectl` processes that the process $1 has started.
inline constexpr const char* define_proxies_of = R"sh(
    proxies_of() { for shell in $(pgrep -P "$1" -x sh); do pgrep -P "$shell" -x kubectl || :; done; }
)sh";

/// A `kubectl` whose proxy is faulty_proxy.py, with `rules` as the body of its function `answer(request)`.
struct faulty_kubectl {
    explicit faulty_kubectl(const std::string& rules) {
        files.write("rules.py", "def answer(request):" + rules + '\n');
        config.kubernetes.kubectl = files.write("client", "#!/bin/bash\ncd " + files.path() + R"(
            [[ $1 != proxy ]] || exec python3 ')" SOURCE_FOLDER R"(/tests/cluster/faulty_proxy.py' "$@"
            exec kubectl "$@")");
    }

    [[nodiscard]] bool has(const std::string& name) const { return std::filesystem::exists(files / name); }

    folder files;
    options config = test_options();
};

} // namespace testing
