#include "oci_helper/container.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "filetree/tree_deleter.hpp"
#include "oci_helper/root_saver.hpp"
#include "oci_helper/subprocess.hpp"
#include "posix/files.hpp"
#include "protocol/codec.hpp"
#include "protocol/paths.hpp"

#include <algorithm>
#include <ranges>
#include <system_error>

#include <poll.h>
#include <sys/mount.h>
#include <sys/syscall.h>

namespace cofferdam::oci_helper {
namespace {

using layer_store::launch;
using layer_store::store;
using layer_store::work_folder;

/// Returns nothing if the folder has no container, or its owner was killed while writing the file.
std::optional<launch> read_launch(const work_folder& folder) {
    return protocol::decode<launch>(layer_store::read_if_present(folder / "launch").value_or(""));
}

void mount_root(const store& layers, const work_folder& folder, const launch& plan, const privileges& rights) {
    // The options must fit one page, so each folder is named by the number of a descriptor.
    std::vector<descriptor> folders;
    const auto number_of = [&](const std::string& path) {
        return std::to_string(folders.emplace_back(open_file(path, O_PATH | O_DIRECTORY)).get());
    };
    std::string options = "lowerdir=";
    for (const auto& id : std::views::reverse(plan.layers)) {
        options += number_of(layers.layer_root(id)) + ':';
    }
    options.pop_back();
    for (const std::string name : {"upper", "work"}) {
        layer_store::make_folder(folder / name);
        options += ',' + name + "dir=" + number_of(folder / name);
    }
    // If the image had a link here, it might get a program of its own started in place of the guest.
    layer_store::make_folder(folder / "upper" + std::string{guest_folder});
    // With these, the upper folder holds whole files, and can be copied. Nothing needs it after a crash. Only real root
    // can have redirects, without which a folder of a lower layer cannot be renamed.
    options += rights.in_user_namespace() ? ",userxattr" : ",redirect_dir=on,metacopy=off";
    options += ",index=off,volatile";
    layer_store::make_folder(folder / "root");
    if (::chdir("/proc/self/fd") != 0 ||
        ::mount("overlay", (folder / "root").c_str(), "overlay", MS_NODEV, options.c_str()) != 0) {
        throw std::system_error{errno, std::generic_category(),
                                "cannot mount an overlay, which needs Linux 5.11, and a store on a local file system "
                                "that is no overlay itself; choose another with --image-store"};
    }
}

/// Answers one request. The host sends one only after the last one's answer. Returns false once it has hung up.
bool answer_request(const store& layers, container_process& container, root_saver& saver) {
    std::string line(256, '\0');
    const auto size = ::read(host_socket, line.data(), line.size());
    if (size <= 0) {
        return false;
    }
    line.resize(static_cast<std::size_t>(size) - 1);
    const auto operand = line.substr(line.find(' ') + 1);
    std::string answer = "ok";
    try {
        if (line.starts_with("memory ")) {
            container.set_memory_limit(operand);
        } else if (line.starts_with("save ")) {
            const auto& saved = saver.save(container);
            layers.hold(layers.use_work_folder(operand), saved);
            std::ranges::for_each(saved, [&](const auto& id) { answer += ' ' + id; });
        }
    } catch (const std::exception& thrown) {
        answer = "error " + one_line(thrown.what());
    }
    return write_all(host_socket, answer + '\n');
}

/// Returns whether the container has ended in good order.
bool serve_until_end(const store& layers, container_process& container, root_saver saver) {
    // The host takes the end of stdout for the end of the container.
    const auto nothing = open_file("/dev/null", O_RDWR);
    ::dup2(nothing.get(), STDIN_FILENO);
    ::dup2(nothing.get(), STDOUT_FILENO);
    const descriptor ended{static_cast<int>(::syscall(SYS_pidfd_open, container.pid(), 0))};
    if (!ended) {
        throw std::system_error{errno, std::generic_category(), "pidfd_open"};
    }
    std::array watched{pollfd{ended.get(), POLLIN, 0}, pollfd{host_socket, POLLIN, 0}};
    for (bool serves = true; serves && ::poll(watched.data(), watched.size(), -1) > 0;) {
        serves = watched[0].revents == 0 && answer_request(layers, container, saver);
    }
    for (int wait_ms = 0; ::poll(watched.data(), 1, wait_ms) == 0; wait_ms = 50) {
        container.kill();
    }
    return succeeds(container.pid());
}

} // namespace

void run_container(const store& layers, const work_folder& folder, const privileges& rights) {
    const auto plan = read_launch(folder).value();
    enter_mount_namespace();
    mount_root(layers, folder, plan, rights);
    const scope_exit unmount{[&] { ::umount2((folder / "root").c_str(), MNT_DETACH); }};
    const auto container = start_container(folder, plan);
    const bool has_succeeded = serve_until_end(layers, *container, {layers, folder, plan, rights});
    remove_container(folder, plan, !has_succeeded);
    ::unlink((folder / "launch").c_str());
}

void release(const store& layers, const work_folder& folder) {
    // The mount point is made before the runtime or any cgroup.
    if (const auto plan = read_launch(folder); plan && ::access((folder / "root").c_str(), F_OK) == 0) {
        enter_mount_namespace();
        remove_container(folder, *plan, true);
    }
    std::vector<std::string> held;
    for (const auto& name : layer_store::names_in(folder.path())) {
        if (name.ends_with(".ref")) {
            held.push_back(name.substr(0, name.rfind('.')));
        }
    }
    layers.drop(folder, held);
    if (const auto failure = filetree::remove_tree(AT_FDCWD, folder.path())) {
        errno = failure->error;
        throw_errno("delete", failure->path);
    }
}

} // namespace cofferdam::oci_helper
