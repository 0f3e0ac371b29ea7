// The helper of the oci engine does what a process with threads cannot: it enters a user and a mount namespace. So it
// alone mounts a container's root, and reads, writes or deletes the files of layers, which may belong to any user.
//
//   helper run     STORE IDS FOLDER          runs the container in that work folder, and then releases the folder
//   helper unpack  STORE IDS FOLDER LAYER    unpacks a layer from descriptor 3 into the work folder
//   helper release STORE IDS FOLDER          deletes the work folder
//
// IDS is the argument of `become_root`. A failure is one line on stderr.

#include "oci_helper/container.hpp"
#include "oci_helper/layer_writer.hpp"

#include <csignal>

#include <sys/stat.h>

namespace cofferdam::oci_helper {
namespace {

/// Runs `step`, and returns whether it has succeeded.
template <class Step>
bool attempt(Step step) {
    try {
        step();
        return true;
    } catch (const std::exception& thrown) {
        write_all(STDERR_FILENO, thrown.what() + std::string{"\n"});
        return false;
    }
}

bool run_helper(const std::vector<std::string>& args) {
    const auto& verb = args.at(1);
    const layer_store::store store{args.at(2)};
    const auto folder = store.use_work_folder(args.at(4));
    privileges rights;
    bool succeeded = attempt([&] { rights = become_root(args.at(3)); });
    if (verb == "unpack") {
        return succeeded && attempt([&] { unpack_layer(folder, args.at(5), rights); });
    }
    if (verb == "run" && succeeded) {
        succeeded = attempt([&] { run_container(store, folder, rights); });
    }
    return attempt([&] { release(store, folder); }) && succeeded;
}

} // namespace
} // namespace cofferdam::oci_helper

int main(int argc, char** argv) {
    // The host may be gone, and a lease on a file may be broken.
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
    std::ignore = std::signal(SIGIO, SIG_IGN);
    ::umask(022);
    bool succeeded = false;
    cofferdam::oci_helper::attempt([&] { succeeded = cofferdam::oci_helper::run_helper({argv, argv + argc}); });
    return succeeded ? 0 : 1;
}
