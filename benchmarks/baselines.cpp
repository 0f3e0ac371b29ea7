#include "baselines.hpp"

#include "engine/docker_translation.hpp"
#include "engine/guest_files.hpp"
#include "runner/validation.hpp"
#include "support/c_strings.hpp"
#include "support/text.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace bench {
namespace {

using namespace cofferdam;

constexpr std::array<const char*, 4> few_variables{"PATH=/usr/bin:/bin", "HOME=/tmp", "SHELL=/bin/bash", nullptr};

bool spawn_and_wait(std::vector<std::string> words, const char* const* environment, bool silence) {
    const auto argv = pointers_to(words);
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    if (silence) {
        ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    }
    pid_t pid = 0;
    int status = -1;
    const int error = ::posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), const_cast<char**>(environment));
    ::posix_spawn_file_actions_destroy(&actions);
    return error == 0 && ::waitpid(pid, &status, 0) == pid && status == 0;
}

std::vector<std::string> hardened(const request& asked, const container_identity& identity, const std::string& script) {
    const auto& folder = asked.values().workspace;
    auto spec = make_spec(asked.values(), folder ? std::optional{resolve_workspace(*folder)} : std::nullopt);
    spec.command = {"bash", "-c", script};
    auto words = docker_arguments(spec, identity);
    std::erase_if(words, [](const auto& word) { return contains(word, guest_volume()); });
    return words;
}

} // namespace

void run_on_host(const std::string& script) {
    if (!spawn_and_wait({"/bin/bash", "-c", script}, few_variables.data(), false)) {
        throw std::runtime_error{"bash failed on the host"};
    }
}

void run_program(const std::vector<std::string>& words) {
    if (!spawn_and_wait(words, few_variables.data(), true)) {
        throw std::runtime_error{words.front() + " failed on the host"};
    }
}

void docker(std::vector<std::string> words, const std::vector<std::string>& more) {
    words.insert(words.begin(), "docker");
    words.insert(words.end(), more.begin(), more.end());
    if (!spawn_and_wait(words, environ, true)) {
        throw std::runtime_error{"docker " + words[1] + " failed"};
    }
}

void kubectl(std::vector<std::string> words) {
    words.insert(words.begin(), "kubectl");
    if (!spawn_and_wait(words, environ, true)) {
        throw std::runtime_error{"kubectl " + words[1] + " failed"};
    }
}

void docker_run(const request& asked) {
    docker({"run"}, hardened(asked, new_identity(this_owner()), asked.values().script.value()));
}

exec_target::exec_target(const request& model) {
    const auto identity = new_identity(this_owner());
    name_ = identity.name;
    docker({"run", "--detach"}, hardened(model, identity, "sleep 1800"));
}

exec_target::~exec_target() {
    spawn_and_wait({"docker", "rm", "--force", name_}, environ, true);
}

void exec_target::run(const std::string& script) const {
    docker({"exec", name_, "bash", "-c", script});
}

} // namespace bench
