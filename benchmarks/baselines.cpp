#include "baselines.hpp"

#include "base/text.hpp"
#include "engine/docker/translation.hpp"
#include "engine/guest_files.hpp"
#include "posix/c_strings.hpp"
#include "posix/descriptor.hpp"
#include "runner/validation.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace bench {
namespace {

using namespace cofferdam;

constexpr std::array<const char*, 5> minimal_environment{"PATH=/usr/bin:/bin", "HOME=/tmp", "SHELL=/bin/bash",
                                                         "OPENBLAS_NUM_THREADS=1", nullptr};

bool spawn_and_wait(std::vector<std::string> arguments, const char* const* environment, bool discard_output,
                    int input = -1) {
    const auto argv = pointers_to(arguments);
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    if (discard_output) {
        ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    }
    if (input >= 0) {
        ::posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    }
    pid_t pid = 0;
    int status = -1;
    const int error = ::posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), const_cast<char**>(environment));
    ::posix_spawn_file_actions_destroy(&actions);
    return error == 0 && ::waitpid(pid, &status, 0) == pid && status == 0;
}

std::vector<std::string> hardened_arguments(const request& run_request, const container_identity& identity,
                                            const std::string& script) {
    const auto& folder = run_request.values().workspace;
    auto spec = make_spec(run_request.values(), folder ? std::optional{resolve_workspace(*folder)} : std::nullopt);
    spec.command = {"bash", "-c", script};
    auto arguments = docker_arguments(spec, identity);
    std::erase_if(arguments, [](const auto& argument) { return contains(argument, guest_volume()); });
    return arguments;
}

} // namespace

void run_on_host(const std::string& script) {
    if (!spawn_and_wait({"/bin/bash", "-c", script}, minimal_environment.data(), false)) {
        throw std::runtime_error{"bash failed on the host"};
    }
}

void run_program(const std::vector<std::string>& arguments) {
    if (!spawn_and_wait(arguments, minimal_environment.data(), true)) {
        throw std::runtime_error{arguments.front() + " failed on the host"};
    }
}

void run_with_input(const std::vector<std::string>& arguments, const std::string& input) {
    auto ends = make_pipe();
    const bool filled = ends.write && write_all(ends.write.get(), input);
    ends.write.close();
    if (!filled || !spawn_and_wait(arguments, minimal_environment.data(), true, ends.read.get())) {
        throw std::runtime_error{arguments.front() + " failed on the host"};
    }
}

void docker(std::vector<std::string> arguments, const std::vector<std::string>& extra_arguments) {
    arguments.insert(arguments.begin(), "docker");
    arguments.insert(arguments.end(), extra_arguments.begin(), extra_arguments.end());
    if (!spawn_and_wait(arguments, environ, true)) {
        throw std::runtime_error{"docker " + arguments[1] + " failed"};
    }
}

void kubectl(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "kubectl");
    if (!spawn_and_wait(arguments, environ, true)) {
        throw std::runtime_error{"kubectl " + arguments[1] + " failed"};
    }
}

void docker_run(const request& run_request) {
    docker({"run"}, hardened_arguments(run_request, new_identity(this_owner()), run_request.values().script.value()));
}

exec_container::exec_container(const request& request_template) {
    const auto identity = new_identity(this_owner());
    name_ = identity.name;
    docker({"run", "--detach"}, hardened_arguments(request_template, identity, "sleep 1800"));
}

exec_container::~exec_container() {
    spawn_and_wait({"docker", "rm", "--force", name_}, environ, true);
}

void exec_container::run(const std::string& script) const {
    docker({"exec", name_, "bash", "-c", script});
}

} // namespace bench
