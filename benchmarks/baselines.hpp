#pragma once

// The ways to run a script without Cofferdam. Each throws if the script fails.

#include <cofferdam/request.hpp>

namespace bench {

/// `posix_spawn` of bash and a wait, with the few variables that a container has: a larger environment, and above all
/// a locale, would slow bash down and so flatter every ratio.
void run_on_host(const std::string& script);

/// With the same variables, and its output dropped.
void run_program(const std::vector<std::string>& words);

// The clients, with their output dropped.
void kubectl(std::vector<std::string> words);
void docker(std::vector<std::string> words, const std::vector<std::string>& more = {});

/// `docker run --rm` with the hardening that `asked` would get.
void docker_run(const cofferdam::request& asked);

/// A hardened container that stays up, for `docker exec`.
class exec_target {
public:
    explicit exec_target(const cofferdam::request& model);
    exec_target(const exec_target&) = delete;
    exec_target& operator=(const exec_target&) = delete;
    ~exec_target();

    void run(const std::string& script) const;
    [[nodiscard]] const std::string& name() const { return name_; }

private:
    std::string name_;
};

} // namespace bench
