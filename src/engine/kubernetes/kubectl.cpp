#include "engine/kubernetes/kubectl.hpp"

#include "base/json.hpp"

#include <cstdlib>
#include <fstream>

#include <unistd.h>

namespace cofferdam {
namespace {

/// Returns the host's variables, with kubectl's file of preferences turned off. That file can give any command other
/// defaults, such as a port for the proxy.
std::vector<std::string> kubectl_environment() {
    std::vector<std::string> variables{"KUBERC=off"};
    for (char** variable = environ; *variable != nullptr; ++variable) {
        if (!std::string_view{*variable}.starts_with("KUBERC=")) {
            variables.emplace_back(*variable);
        }
    }
    return variables;
}

std::string variable_or_empty(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

/// Returns the namespace for a context that names none. In a pod with a service account, that is the pod's own.
std::string fallback_namespace() {
    const std::string account = "/var/run/secrets/kubernetes.io/serviceaccount/";
    std::string name;
    if (!variable_or_empty("KUBERNETES_SERVICE_HOST").empty() && ::access((account + "token").c_str(), F_OK) == 0) {
        name = variable_or_empty("POD_NAMESPACE");
        if (name.empty()) {
            std::ifstream{account + "namespace"} >> name;
        }
    }
    return name.empty() ? "default" : name;
}

} // namespace

program kubectl_command(const kubernetes_options& cluster, const std::vector<std::string>& arguments) {
    program call;
    call.argv = {cluster.kubectl};
    call.environment = kubectl_environment();
    call.argv.insert(call.argv.end(), arguments.begin(), arguments.end());
    if (!cluster.context.empty()) {
        call.argv.push_back("--context=" + cluster.context);
    }
    return call;
}

awaitable<kubernetes_options> with_kubeconfig_defaults(kubernetes_options cluster, clock::time_point deadline) {
    const auto view = kubectl_command(cluster, {"config", "view", "--output=json"});
    const auto answer = co_await run_program(view, deadline);
    const auto kubeconfig = parse_json(answer);
    if (!kubeconfig.is_object()) {
        throw std::runtime_error{"'kubectl config view' did not print a kubeconfig"};
    }
    if (cluster.context.empty()) {
        cluster.context = text_of(member(kubeconfig, "current-context"));
    }
    for (const auto& entry : items(member(kubeconfig, "contexts"))) {
        if (cluster.name_space.empty() && text_of(member(entry, "name")) == cluster.context) {
            cluster.name_space = text_of(member(member(entry, "context"), "namespace"));
        }
    }
    if (cluster.name_space.empty()) {
        cluster.name_space = fallback_namespace();
    }
    co_return cluster;
}

} // namespace cofferdam
