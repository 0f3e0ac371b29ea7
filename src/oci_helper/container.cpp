#include "oci_helper/container.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "filetree/tree_deleter.hpp"
#include "oci_helper/change_copier.hpp"
#include "oci_helper/layer_merger.hpp"
#include "oci_helper/subprocess.hpp"
#include "posix/files.hpp"
#include "protocol/codec.hpp"
#include "protocol/paths.hpp"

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

/// Returns the command line for one of the runtime's commands on the container in `folder`.
std::vector<std::string> runtime_command(const launch& plan, const work_folder& folder,
                                         const std::vector<std::string>& command) {
    auto argv = plan.runtime;
    argv.push_back("--root=" + folder / "state");
    argv.insert(argv.end(), command.begin(), command.end());
    argv.push_back(folder.name());
    return argv;
}

void delete_tree(const std::string& path) {
    if (const auto failure = filetree::remove_tree(AT_FDCWD, path)) {
        errno = failure->error;
        throw_errno("delete", failure->path);
    }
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
    // With these, the upper folder holds whole files and folders, and can be copied. Nothing needs it after a crash.
    options += rights.in_user_namespace() ? ",userxattr" : ",redirect_dir=nofollow,metacopy=off";
    options += ",index=off,volatile";
    layer_store::make_folder(folder / "root");
    if (::chdir("/proc/self/fd") != 0 ||
        ::mount("overlay", (folder / "root").c_str(), "overlay", MS_NODEV, options.c_str()) != 0) {
        throw std::system_error{errno, std::generic_category(),
                                "cannot mount an overlay, which needs Linux 5.11, and a store on a local file system "
                                "that is no overlay itself; choose another with --image-store"};
    }
}

/// A container whose runtime has been started.
class running_container {
public:
    running_container(const store& layers, const work_folder& folder, const privileges& rights, launch plan)
        : store_(layers), folder_(folder), rights_(rights), plan_(std::move(plan)), saved_layers_(plan_.layers) {
        auto command = plan_.run_options;
        command.insert(command.begin(), {"run", "--bundle=" + folder.path()});
        runtime_ = start_program(runtime_command(plan_, folder_, command));
        // The host takes the end of stdout for the end of the container.
        const auto nothing = open_file("/dev/null", O_RDWR);
        ::dup2(nothing.get(), STDIN_FILENO);
        ::dup2(nothing.get(), STDOUT_FILENO);
    }

    /// Returns whether the runtime has succeeded, and so has removed all that it made.
    bool serve_until_end() {
        const descriptor ended{static_cast<int>(::syscall(SYS_pidfd_open, runtime_, 0))};
        std::array watched{pollfd{ended.get(), POLLIN, 0}, pollfd{host_socket, POLLIN, 0}};
        for (bool serves = true; serves && ::poll(watched.data(), watched.size(), -1) > 0;) {
            serves = watched[0].revents == 0 && answer_request();
        }
        // The runtime cannot kill a container that it has yet to create.
        for (int wait_ms = 0; ended && ::poll(watched.data(), 1, wait_ms) == 0; wait_ms = 50) {
            auto kill = runtime_command(plan_, folder_, {"kill"});
            kill.emplace_back("KILL");
            failure_of(std::move(kill));
        }
        return succeeds(runtime_);
    }

private:
    /// The host sends a request only after the last one's answer. Returns false once it has hung up.
    bool answer_request() {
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
                ask_runtime({"update", "--memory=" + operand, "--memory-swap=" + operand});
            } else {
                save(store_.use_work_folder(operand));
                std::ranges::for_each(saved_layers_, [&](const auto& id) { answer += ' ' + id; });
            }
        } catch (const std::exception& thrown) {
            answer = "error " + one_line(thrown.what());
        }
        return write_all(host_socket, answer + '\n');
    }

    void ask_runtime(const std::vector<std::string>& command) const {
        if (const auto failure = failure_of(runtime_command(plan_, folder_, command)); !failure.empty()) {
            throw std::runtime_error{failure};
        }
    }

    upper_stamps copy_changes_while_paused(layer_writer& layer) const {
        if (plan_.can_pause) {
            ask_runtime({"pause"});
        }
        std::optional<upper_stamps> stamps;
        std::exception_ptr thrown;
        try {
            stamps = copy_changes(folder_ / "upper", stamps_, layer);
        } catch (...) {
            thrown = std::current_exception();
        }
        if (plan_.can_pause) {
            ask_runtime({"resume"});
        }
        if (thrown) {
            std::rethrow_exception(thrown);
        }
        return *std::move(stamps);
    }

    void save(const work_folder& holder) {
        const auto id = random_name(32);
        const scope_exit discard_unless_added{[&] { filetree::remove_tree(AT_FDCWD, folder_ / id); }};
        layer_writer layer{folder_, id, rights_};
        auto stamps = copy_changes_while_paused(layer);
        if (layer.complete()) {
            // The container holds its saved layers too, since the next one builds on them.
            store_.add_layer(folder_, id);
            saved_layers_.push_back(id);
        }
        stamps_ = std::move(stamps);
        merge_top_layers();
        store_.hold(holder, saved_layers_);
    }

    void merge_top_layers() {
        const std::span<const std::string> all = saved_layers_;
        const auto count = layers_to_merge(store_, all.subspan(plan_.image_layers));
        if (count < 2) {
            return;
        }
        const auto id = random_name(32);
        const scope_exit discard_unless_added{[&] { filetree::remove_tree(AT_FDCWD, folder_ / id); }};
        merge_layers(store_, all.first(all.size() - count), all.last(count), folder_, id, rights_);
        store_.add_layer(folder_, id);
        std::vector<std::string> replaced(all.end() - static_cast<std::ptrdiff_t>(count), all.end());
        saved_layers_.resize(all.size() - count);
        saved_layers_.push_back(id);
        std::erase_if(replaced, [this](const auto& layer) { return std::ranges::count(plan_.layers, layer) != 0; });
        store_.drop(folder_, replaced);
        for (const auto& layer : replaced) {
            delete_tree(folder_ / (layer + ".unused"));
        }
    }

    const store& store_;
    const work_folder& folder_;
    const privileges& rights_;
    launch plan_; ///< Its layers are the mounted ones.
    pid_t runtime_ = 0;
    std::vector<std::string> saved_layers_; ///< They have the root as it was at the last `save`.
    upper_stamps stamps_;                   ///< Those of the upper folder at that time.
};

/// Ends what a runtime that has failed, or was killed, may have left.
void remove_remains(const work_folder& folder, const launch& plan) {
    if (!layer_store::names_in(folder / ("state/" + folder.name())).empty()) {
        failure_of(runtime_command(plan, folder, {"delete", "--force"}));
    }
    for (const auto& cgroup : plan.cgroups) {
        if (::rmdir(cgroup.c_str()) != 0 && errno != ENOENT) {
            throw_errno("remove the cgroup", cgroup);
        }
    }
}

} // namespace

void run_container(const store& layers, const work_folder& folder, const privileges& rights) {
    const auto plan = read_launch(folder).value();
    enter_mount_namespace();
    mount_root(layers, folder, plan, rights);
    const scope_exit unmount{[&] { ::umount2((folder / "root").c_str(), MNT_DETACH); }};
    if (!running_container{layers, folder, rights, plan}.serve_until_end()) {
        remove_remains(folder, plan);
    }
    ::unlink((folder / "launch").c_str());
}

void release(const store& layers, const work_folder& folder) {
    // The runtime makes its state folder first.
    if (const auto plan = read_launch(folder); plan && ::access((folder / "state").c_str(), F_OK) == 0) {
        enter_mount_namespace();
        remove_remains(folder, *plan);
    }
    std::vector<std::string> held;
    for (const auto& name : layer_store::names_in(folder.path())) {
        if (name.ends_with(".ref")) {
            held.push_back(name.substr(0, name.rfind('.')));
        }
    }
    layers.drop(folder, held);
    delete_tree(folder.path());
}

} // namespace cofferdam::oci_helper
