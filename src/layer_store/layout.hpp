#pragma once

// The folders of the oci engine's store, which the library and its helper share. docs/reference/oci.md has the format.
//
// A *holder* is the folder of an image, a container or some other work. It keeps a layer alive with a hard link to that
// layer's `ref` file, so the file's link count says whether anyone needs the layer. Whatever is unfinished or is being
// deleted lies in a work folder, which its process locks. A kill at any step therefore leaves only unlocked work
// folders.
//
// Everything here blocks, and throws `std::system_error`.

#include "posix/descriptor.hpp"

#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace cofferdam::layer_store {

/// Returns the names in a folder. One that does not exist has none.
std::vector<std::string> names_in(const std::string& folder);
/// Returns the content of a file, or nothing if it does not exist.
std::optional<std::string> read_if_present(const std::string& path);
void write_new_file(const std::string& path, std::string_view content, mode_t mode = 0644);
void make_folder(const std::string& path, mode_t mode = 0755);
void move_entry(const std::string& from, const std::string& to);

/// A folder for one piece of work, which a sweep leaves alone for as long as this object lives.
class work_folder {
public:
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const std::string& path() const { return path_; }
    std::string operator/(std::string_view entry) const { return path_ + '/' + std::string{entry}; }
    [[nodiscard]] bool exists() const;
    /// Waits until all that has been written to its file system is on the disk.
    void flush() const;

private:
    friend class store;
    work_folder(std::string name, std::string path, descriptor lock)
        : name_(std::move(name)), path_(std::move(path)), lock_(std::move(lock)) {}

    std::string name_;
    std::string path_;
    descriptor lock_;
};

/// The paths of a store, and the steps that keep its layers' counts right.
class store {
public:
    explicit store(std::string path) : path_(std::move(path)) {}

    [[nodiscard]] const std::string& path() const { return path_; }
    std::string operator/(std::string_view entry) const { return path_ + '/' + std::string{entry}; }
    [[nodiscard]] std::string layer_root(const std::string& id) const { return path_ + "/layers/" + id + "/root"; }

    /// Keeps layers, images and names from being added or removed while the descriptor is open. Hold it briefly.
    [[nodiscard]] descriptor lock_for_reading() const;
    [[nodiscard]] descriptor lock_for_writing() const;

    /// Makes the work folder `name`, unless it exists, and locks it together with any other user.
    [[nodiscard]] work_folder use_work_folder(const std::string& name) const;
    /// Returns whether the work folder `name` exists, and nobody uses it. A new one is locked before anyone can ask.
    [[nodiscard]] bool is_abandoned(const std::string& name) const;

    /// Has `holder` keep a layer. Returns false if there is no such layer. Unless the caller knows of another holder,
    /// it must have a lock.
    [[nodiscard]] bool try_hold(const work_folder& holder, const std::string& id) const;
    /// The same, for layers that must exist.
    void hold(const work_folder& holder, const std::vector<std::string>& ids) const;
    /// Makes the finished layer in the subfolder `id` of `holder` one of the store's, unless that has one of this id.
    void add_layer(const work_folder& holder, const std::string& id) const;
    /// Ends the holds on these layers. Each that nobody else holds moves into `holder`, to be deleted from there.
    void drop(const work_folder& holder, const std::vector<std::string>& ids) const;

private:
    [[nodiscard]] descriptor lock(int operation) const;

    std::string path_;
};

/// Tells the helper how to run a container. It is the file `launch` of the container's work folder.
struct launch {
    std::vector<std::string> runtime;         ///< The program, and its options for every command.
    std::vector<std::string> run_options;     ///< Those of the command `run`.
    std::vector<std::string> layers;          ///< The lowest comes first.
    std::uint64_t image_layers = 0;           ///< How many of them came from an archive. Those are never merged.
    std::vector<std::string> cgroups;         ///< The folders of its cgroups, unless systemd makes those.
    bool makes_cgroups = false;               ///< Whether the helper makes them, and not the runtime.
    std::vector<std::string> cgroup_settings; ///< What it then writes: a file's name, a space and a value.
    bool can_pause = false;

    auto fields() {
        return std::tie(runtime, run_options, layers, image_layers, cgroups, makes_cgroups, cgroup_settings, can_pause);
    }
};

} // namespace cofferdam::layer_store
