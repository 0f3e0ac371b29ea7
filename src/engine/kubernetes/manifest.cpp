#include "engine/kubernetes/manifest.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"
#include "engine/image_name.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include <cmath>

namespace cofferdam {
namespace {

namespace json = boost::json;

constexpr const char* manager_label = "app.kubernetes.io/managed-by";

/// The time that is left for closing a pod of the greatest age, before the cluster ends it.
constexpr std::chrono::minutes pod_closing_margin{5};

/// Returns an array of one item. Braces around one object would either copy it or wrap it, depending on the compiler.
json::array single_item_array(json::value item) {
    json::array list;
    list.push_back(std::move(item));
    return list;
}

json::object container_resources(const container_spec& spec, const kubernetes_options& cluster) {
    const auto millicores = [](double cpus) { return std::to_string(std::max(std::llround(cpus * 1000), 1LL)) + 'm'; };
    json::object limits;
    json::object requests{{"cpu", millicores(cluster.cpu_request)}};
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

json::object container_security_context(const container_hardening& hardening) {
    json::object context{{"readOnlyRootFilesystem", hardening.read_only_root}};
    if (hardening.no_new_privileges) {
        context["allowPrivilegeEscalation"] = false;
    }
    context["capabilities"] = json::object{{"drop", single_item_array("ALL")}};
    return context;
}

/// Adds the hardening that Kubernetes sets for a whole pod, and the user and groups to run as.
void add_pod_security(json::object& pod, const container_spec& spec) {
    json::object context;
    if (!spec.uses_image_user) {
        context = {{"runAsUser", spec.user.uid}, {"runAsGroup", spec.user.gid}};
    }
    if (const auto& groups = spec.user.groups; !groups.empty()) {
        context["supplementalGroups"] = json::array(groups.begin(), groups.end());
    }
    if (spec.hardening.non_root) {
        context["runAsNonRoot"] = true;
    }
    context["seccompProfile"] = json::object{{"type", "RuntimeDefault"}};
    pod["securityContext"] = std::move(context);
    pod["automountServiceAccountToken"] = false;
    pod["enableServiceLinks"] = false;
    pod["dnsPolicy"] = "None";
    pod["dnsConfig"] = json::object{{"nameservers", single_item_array("127.0.0.1")}};
}

/// Returns the fields that the pod's two containers have in common.
json::object container_manifest(std::string_view name, const std::string& image, const container_spec& spec,
                                const kubernetes_options& cluster) {
    return {{"name", name},
            {"image", image},
            {"imagePullPolicy", "IfNotPresent"},
            {"resources", container_resources(spec, cluster)},
            {"securityContext", container_security_context(spec.hardening)}};
}

std::string annotation_of(const generated_file& file) {
    return "cofferdam.file." + file.path.substr(file.path.rfind('/') + 1);
}

/// Collects the volumes of a pod, and how its two containers use them.
///
/// Root owns an empty volume, which git and other tools object to. So the init container makes a folder in each volume,
/// and the sandbox container mounts that folder. The init container also copies the guest into the first volume.
class pod_volumes {
public:
    pod_volumes() {
        add_volume("guest", json::object{{"medium", "Memory"}}, std::string{guest_folder});
        init_command.emplace_back(guest_folder);
        mount_guest(std::string{guest_folder}, "");
    }

    /// Mounts `sub_path` of the guest's volume read-only at `path`.
    void mount_guest(const std::string& path, const char* sub_path) {
        sandbox_mounts.push_back(
            json::object{{"name", "guest"}, {"mountPath", path}, {"subPath", sub_path}, {"readOnly", true}});
    }

    /// Mounts a writable folder at `path`, on a new volume with the settings `empty_dir`.
    void add_folder(const std::string& path, json::object empty_dir) {
        const auto name = "folder-" + std::to_string(volumes.size());
        add_volume(name, std::move(empty_dir), '/' + name);
        init_command.emplace_back('/' + name + "/own");
        sandbox_mounts.push_back(json::object{{"name", name}, {"mountPath", path}, {"subPath", "own"}});
    }

    /// Mounts a generated file read-only. Its content is in the pod's annotation `annotation_of(file)`.
    void add_file(const generated_file& file) {
        const auto name = "file-" + std::to_string(volumes.size());
        const json::object field{{"fieldPath", "metadata.annotations['" + annotation_of(file) + "']"}};
        const json::object source{{"items", single_item_array(json::object{{"path", "content"}, {"fieldRef", field}})}};
        volumes.push_back(json::object{{"name", name}, {"downwardAPI", source}});
        sandbox_mounts.push_back(
            json::object{{"name", name}, {"mountPath", file.path}, {"subPath", "content"}, {"readOnly", true}});
    }

    json::array volumes;
    json::array init_command{"/guest", "pod-init"};
    json::array init_mounts;
    json::array sandbox_mounts;

private:
    void add_volume(const std::string& name, json::object empty_dir, const std::string& init_path) {
        volumes.push_back(json::object{{"name", name}, {"emptyDir", std::move(empty_dir)}});
        init_mounts.push_back(json::object{{"name", name}, {"mountPath", init_path}});
    }
};

void add_pod_containers(json::object& pod, const container_spec& spec, const options& config) {
    const auto& cluster = config.kubernetes;
    pod_volumes folders;
    const json::object in_memory{{"medium", "Memory"}, {"sizeLimit", std::to_string(spec.scratch_size)}};
    for (const auto& path : spec.scratch) {
        folders.add_folder(path, in_memory);
    }
    folders.add_folder("/dev/shm", in_memory);
    if (spec.workspace_per_run()) {
        // A reset verifies a folder by its free space, which on the node's disk changes all the time.
        const auto size = spec.memory ? spec.workspace_copy_size() : cluster.workspace_size;
        folders.add_folder(spec.workspace_mount,
                           json::object{{"medium", "Memory"}, {"sizeLimit", std::to_string(size)}});
    } else if (spec.workspace) {
        folders.add_folder(spec.workspace_mount, json::object{{"sizeLimit", std::to_string(cluster.workspace_size)}});
    }
    if (guest_limits_pids(spec, cluster)) {
        folders.mount_guest("/etc/passwd", "passwd");
        folders.mount_guest("/etc/group", "group");
    }
    for (const auto& file : spec.files) {
        folders.add_file(file);
    }

    // The guest then denies UDP sockets. With none to test addresses on, glibc would put IPv6 addresses first.
    if (guest_limits_network(cluster)) {
        folders.mount_guest("/etc/gai.conf", "gai.conf");
    }

    auto init = container_manifest("pod-init", guest_image(cluster.guest_repository), spec, cluster);
    init["command"] = std::move(folders.init_command);
    init["volumeMounts"] = std::move(folders.init_mounts);
    init["terminationMessagePolicy"] = "FallbackToLogsOnError";
    if (spec.uses_image_user) {
        // The folders that this container makes must belong to the commands' user, and not to its own image's.
        auto& context = init["securityContext"].as_object();
        context["runAsUser"] = spec.user.uid;
        context["runAsGroup"] = spec.user.gid;
    }

    auto sandbox = container_manifest(sandbox_container_name, spec.image, spec, cluster);
    if (config.pull == pull_policy::always && !same_image_name(spec.image, default_image)) {
        sandbox["imagePullPolicy"] = "Always";
    }
    sandbox["command"] = json::array(spec.command.begin(), spec.command.end());
    sandbox["workingDir"] = spec.working_directory;
    if (spec.separate_guest_user) {
        auto& context = sandbox["securityContext"].as_object();
        context["runAsUser"] = context["runAsGroup"] = 0;
    }
    if (!spec.capabilities.empty()) {
        auto& list = sandbox["securityContext"].at("capabilities").as_object()["add"].emplace_array();
        for (const auto& granted : spec.capabilities) {
            list.emplace_back(granted.name);
        }
    }
    sandbox["stdin"] = sandbox["stdinOnce"] = true;
    sandbox["volumeMounts"] = std::move(folders.sandbox_mounts);
    sandbox["terminationMessagePath"] = guest_file("closed/log");
    pod["volumes"] = std::move(folders.volumes);
    pod["initContainers"] = single_item_array(std::move(init));
    pod["containers"] = single_item_array(std::move(sandbox));
}

void add_pod_placement(json::object& pod, const container_spec& spec, const kubernetes_options& cluster) {
    json::object selector{{"kubernetes.io/os", "linux"},
                          {"kubernetes.io/arch", guest_architecture() == "x86_64" ? "amd64" : "arm64"}};
    for (const auto& [label, value] : cluster.node_selector) {
        selector[label] = value;
    }
    pod["nodeSelector"] = std::move(selector);
    for (auto& list = pod["tolerations"].emplace_array(); const std::string_view text : cluster.tolerations) {
        const auto taint = text.substr(0, text.find(':'));
        const auto key = taint.substr(0, taint.find('='));
        list.push_back(json::object{{"key", key},
                                    {"operator", key == taint ? "Exists" : "Equal"},
                                    {"value", taint.substr(std::min(key.size() + 1, taint.size()))},
                                    {"effect", text.substr(std::min(taint.size() + 1, text.size()))}});
    }
    for (auto& list = pod["imagePullSecrets"].emplace_array(); const auto& name : cluster.pull_secrets) {
        list.push_back(json::object{{"name", name}});
    }
    if (!spec.runtime.empty()) {
        pod["runtimeClassName"] = spec.runtime;
    }
}

} // namespace

std::chrono::seconds max_pod_age(const options& config) {
    return std::chrono::ceil<std::chrono::seconds>(config.pool.lifetime + config.max_timeout);
}

bool guest_limits_network(const kubernetes_options& cluster) {
    return !cluster.accepted_gaps.contains("network-policy");
}

bool guest_limits_pids(const container_spec& spec, const kubernetes_options& cluster) {
    return spec.pids && !cluster.accepted_gaps.contains("pids");
}

std::string pod_manifest(const container_spec& spec, const container_identity& identity, const options& config) {
    const auto& cluster = config.kubernetes;
    json::object pod{{"restartPolicy", "Never"},
                     {"activeDeadlineSeconds", (max_pod_age(config) + pod_closing_margin).count()},
                     // With 0, the pod's record and the cause of its end would be gone before its container is.
                     {"terminationGracePeriodSeconds", 1}};
    add_pod_security(pod, spec);
    add_pod_containers(pod, spec, config);
    add_pod_placement(pod, spec, cluster);

    // The owner is not a valid label value, so the label holds its hash.
    sha256 digest;
    digest.add(identity.owner);
    json::object annotations{{owner_label, identity.owner}, {created_label, identity.created}};
    for (const auto& file : spec.files) {
        annotations[annotation_of(file)] = file.content;
    }
    const json::object metadata{
        {"name", identity.name},
        {"labels", json::object{{manager_label, "cofferdam"}, {owner_label, to_hex(digest.finish().substr(0, 16))}}},
        {"annotations", annotations}};
    return json::serialize(
        json::object{{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", metadata}, {"spec", std::move(pod)}});
}

std::string deny_all_manifest() {
    const json::object has_owner{{"key", owner_label}, {"operator", "Exists"}};
    const json::object spec{{"podSelector", json::object{{"matchExpressions", single_item_array(has_owner)}}},
                            {"policyTypes", json::array{"Ingress", "Egress"}}};
    return json::serialize(json::object{{"apiVersion", "networking.k8s.io/v1"},
                                        {"kind", "NetworkPolicy"},
                                        {"metadata", json::object{{"name", deny_all_name}}},
                                        {"spec", spec}});
}

} // namespace cofferdam
