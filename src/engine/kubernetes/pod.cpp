#include "engine/kubernetes/pod.hpp"

#include "base/digest.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"

#include <boost/json/serialize.hpp>

#include <cmath>

namespace cofferdam {
namespace {

namespace json = boost::json;
using json::array;
using json::object;

constexpr const char* manager_label = "app.kubernetes.io/managed-by";

/// Braces around one object would copy it, or wrap it, by the compiler's choice.
array list_of(json::value item) {
    array list;
    list.push_back(std::move(item));
    return list;
}

object resources(const container_spec& spec, const kubernetes_options& cluster) {
    const auto millicores = [](double cpus) { return std::to_string(std::max(std::llround(cpus * 1000), 1LL)) + 'm'; };
    object limits;
    object requests{{"cpu", millicores(cluster.cpu_request)}};
    if (spec.memory) {
        requests["memory"] = limits["memory"] = std::to_string(*spec.memory);
    }
    if (spec.nano_cpus) {
        const auto cpus = static_cast<double>(*spec.nano_cpus) / 1e9;
        limits["cpu"] = millicores(cpus);
        requests["cpu"] = millicores(std::min(cpus, cluster.cpu_request));
    }
    return {{"limits", limits}, {"requests", requests}};
}

object container_of(std::string_view name, const std::string& image, const container_spec& spec,
                    const kubernetes_options& cluster) {
    const object capabilities{{"drop", array(spec.dropped_capabilities.begin(), spec.dropped_capabilities.end())}};
    return {{"name", name},
            {"image", image},
            {"imagePullPolicy", "IfNotPresent"},
            {"resources", resources(spec, cluster)},
            {"securityContext", object{{"allowPrivilegeEscalation", false},
                                       {"readOnlyRootFilesystem", spec.read_only_root},
                                       {"capabilities", capabilities}}}};
}

/// An empty volume is root's, which git and others object to. So the first container makes a folder in each, and the
/// second gets that.
class furnishing {
public:
    furnishing() {
        add_volume("guest", object{{"medium", "Memory"}}, std::string{guest_folder});
        command.emplace_back(guest_folder);
        mount_guest(std::string{guest_folder}, "");
    }

    void mount_guest(const std::string& path, const char* part) {
        mounts.push_back(object{{"name", "guest"}, {"mountPath", path}, {"subPath", part}, {"readOnly", true}});
    }

    void add_folder(const std::string& path, object kind) {
        const auto name = "folder-" + std::to_string(volumes.size());
        add_volume(name, std::move(kind), '/' + name);
        command.emplace_back('/' + name + "/own");
        mounts.push_back(object{{"name", name}, {"mountPath", path}, {"subPath", "own"}});
    }

    array volumes;
    array command{"/guest", "furnish"};
    array first_mounts;
    array mounts;

private:
    void add_volume(const std::string& name, object kind, const std::string& first_path) {
        volumes.push_back(object{{"name", name}, {"emptyDir", std::move(kind)}});
        first_mounts.push_back(object{{"name", name}, {"mountPath", first_path}});
    }
};

void add_containers(object& pod, const container_spec& spec, const kubernetes_options& cluster) {
    furnishing folders;
    const object in_memory{{"medium", "Memory"}, {"sizeLimit", std::to_string(spec.scratch_size)}};
    for (const auto& path : spec.scratch) {
        folders.add_folder(path, in_memory);
    }
    folders.add_folder("/dev/shm", in_memory);
    if (spec.workspace) {
        folders.add_folder(spec.workspace_mount, object{{"sizeLimit", std::to_string(cluster.workspace_size)}});
    }
    if (limits_own_pids(spec, cluster)) {
        folders.mount_guest("/etc/passwd", "passwd");
        folders.mount_guest("/etc/group", "group");
    }

    // With no UDP socket to try them on, glibc would put IPv6 addresses first.
    if (!cluster.accepted_gaps.contains("network-policy")) {
        folders.mount_guest("/etc/gai.conf", "gai.conf");
    }

    auto first = container_of("furnish", guest_image(cluster.guest_repository), spec, cluster);
    first["command"] = std::move(folders.command);
    first["volumeMounts"] = std::move(folders.first_mounts);
    first["terminationMessagePolicy"] = "FallbackToLogsOnError";

    auto second = container_of(pod_container, spec.image, spec, cluster);
    second["command"] = array(spec.command.begin(), spec.command.end());
    second["workingDir"] = spec.workspace_mount;
    second["stdin"] = second["stdinOnce"] = true;
    second["volumeMounts"] = std::move(folders.mounts);
    second["terminationMessagePath"] = guest_file("closed/log");
    auto& env = second["env"].emplace_array();
    for (const std::string_view variable : spec.env) {
        const auto equals = variable.find('=');
        env.push_back(object{{"name", variable.substr(0, equals)}, {"value", variable.substr(equals + 1)}});
    }
    pod["volumes"] = std::move(folders.volumes);
    pod["initContainers"] = list_of(std::move(first));
    pod["containers"] = list_of(std::move(second));
}

void add_placement(object& pod, const container_spec& spec, const kubernetes_options& cluster) {
    object selector{{"kubernetes.io/os", "linux"},
                    {"kubernetes.io/arch", guest_architecture() == "x86_64" ? "amd64" : "arm64"}};
    for (const auto& [label, value] : cluster.node_selector) {
        selector[label] = value;
    }
    pod["nodeSelector"] = std::move(selector);
    for (auto& list = pod["tolerations"].emplace_array(); const std::string_view text : cluster.tolerations) {
        const auto taint = text.substr(0, text.find(':'));
        const auto key = taint.substr(0, taint.find('='));
        list.push_back(object{{"key", key},
                              {"operator", key == taint ? "Exists" : "Equal"},
                              {"value", taint.substr(std::min(key.size() + 1, taint.size()))},
                              {"effect", text.substr(std::min(taint.size() + 1, text.size()))}});
    }
    for (auto& list = pod["imagePullSecrets"].emplace_array(); const auto& name : cluster.pull_secrets) {
        list.push_back(object{{"name", name}});
    }
    if (!spec.runtime.empty()) {
        pod["runtimeClassName"] = spec.runtime;
    }
}

std::string words_of(const json::value& holder) {
    const auto message = text_of(member(holder, "message"));
    return one_line(text_of(member(holder, "reason")) + (message.empty() ? "" : ": " + message));
}

std::optional<failure> fault_of_container(const json::value& status, bool is_first) {
    const auto& waiting = member(member(status, "state"), "waiting");
    const auto& ended = member(member(status, "state"), "terminated");
    const auto reason = text_of(member(waiting, "reason"));
    if (contains(reason, "Image") || reason == "RegistryUnavailable") {
        return failure{errc::image_missing, "the node cannot get the image " + quote(text_of(member(status, "image"))) +
                                                (is_first ? ", which 'cofferdam image guest' builds: " : ": ") +
                                                words_of(waiting)};
    }
    if (reason.ends_with("Error")) {
        return failure{errc::start_failed, "the pod did not start: " + words_of(waiting)};
    }
    if (!ended.is_null() && (!is_first || member(ended, "exitCode") != 0)) {
        return failure{errc::start_failed, "the pod's container has ended: " + words_of(ended)};
    }
    return std::nullopt;
}

} // namespace

bool limits_own_pids(const container_spec& spec, const kubernetes_options& cluster) {
    return spec.pids && !cluster.accepted_gaps.contains("pids");
}

std::string pod_manifest(const container_spec& spec, const container_identity& identity, const options& settings,
                         std::uint32_t own_user) {
    const auto& cluster = settings.kubernetes;
    const bool own = limits_own_pids(spec, cluster);
    const auto longest = std::chrono::ceil<std::chrono::seconds>(settings.pool.lifetime + settings.max_timeout +
                                                                 std::chrono::minutes{5});
    object pod{{"restartPolicy", "Never"},
               {"automountServiceAccountToken", false},
               {"enableServiceLinks", false},
               {"activeDeadlineSeconds", longest.count()},
               // With 0 the pod's record, and the cause of its end, would be gone before its container is.
               {"terminationGracePeriodSeconds", 1},
               {"dnsPolicy", "None"},
               {"dnsConfig", object{{"nameservers", list_of("127.0.0.1")}}},
               {"securityContext", object{{"runAsNonRoot", true},
                                          {"runAsUser", own ? own_user : spec.uid},
                                          {"runAsGroup", own ? own_user : spec.gid},
                                          {"seccompProfile", object{{"type", "RuntimeDefault"}}}}}};
    add_containers(pod, spec, cluster);
    add_placement(pod, spec, cluster);

    // A label cannot hold the owner itself.
    sha256 digest;
    digest.add(identity.owner);
    const object metadata{
        {"name", identity.name},
        {"labels", object{{manager_label, "cofferdam"}, {owner_label, to_hex(digest.finish().substr(0, 16))}}},
        {"annotations", object{{owner_label, identity.owner}, {created_label, identity.created}}}};
    return json::serialize(
        object{{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", metadata}, {"spec", std::move(pod)}});
}

std::string deny_all_manifest() {
    return R"({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "cofferdam-deny-all"},
        "spec": {"podSelector": {"matchExpressions": [{"key": ")" +
           std::string{owner_label} +
           R"(", "operator": "Exists"}]}, "policyTypes": ["Ingress", "Egress"], "ingress": [], "egress": []}})";
}

pod_state read_pod(std::string_view text) {
    const auto pod = parse_json(text);
    const auto& status = member(pod, "status");
    pod_state state;
    const auto fail = [&](std::optional<failure> cause) { state.fault = state.fault ? state.fault : std::move(cause); };
    if (member(status, "reason") == "Evicted") {
        fail(failure{errc::evicted, "the pod was evicted: " + words_of(status)});
    }
    for (const auto& condition : items(member(status, "conditions"))) {
        if (member(condition, "type") == "DisruptionTarget" && member(condition, "status") == "True") {
            fail(failure{errc::evicted, "the pod was evicted: " + words_of(condition)});
        } else if (member(condition, "type") == "PodScheduled" && member(condition, "status") == "False") {
            state.unscheduled = words_of(condition);
        }
    }
    if (!member(member(pod, "metadata"), "deletionTimestamp").is_null()) {
        fail(failure{errc::start_failed, "the pod was deleted"});
    }
    for (const auto& one : items(member(status, "initContainerStatuses"))) {
        fail(fault_of_container(one, true));
    }
    for (const auto& one : items(member(status, "containerStatuses"))) {
        fail(fault_of_container(one, false));
        state.running = !member(member(one, "state"), "running").is_null();
    }
    if (member(status, "phase") == "Failed") {
        fail(failure{errc::start_failed, "the pod has failed: " + words_of(status)});
    }
    return state;
}

failure pod_refusal(const std::string& words) {
    return {contains(words, " quota: ") ? errc::quota_exceeded : errc::start_failed,
            "the cluster refused the pod: " + words};
}

} // namespace cofferdam
