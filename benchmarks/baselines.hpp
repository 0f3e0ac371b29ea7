#pragma once

// Runs scripts without Cofferdam, for comparison. Each function throws if the script fails.

#include <cofferdam/request.hpp>

namespace bench {

/// Starts bash with `posix_spawn` and waits for it. This is the host baseline. Bash gets only the few variables that a
/// container has: a larger environment, and above all a locale, would slow it down and so flatter every ratio.
void run_on_host(const std::string& script);

/// Runs a program with the same variables as `run_on_host`, and discards its output.
void run_program(const std::vector<std::string>& arguments);

/// As `run_program`, with `input` on a pipe. The input must fit the pipe's buffer.
void run_with_input(const std::vector<std::string>& arguments, const std::string& input);

// These run the command-line clients and discard their output.
void kubectl(std::vector<std::string> arguments);
void docker(std::vector<std::string> arguments, const std::vector<std::string>& extra_arguments = {});

/// Runs the request's script with `docker run --rm`, under the hardening that Cofferdam would apply.
void docker_run(const cofferdam::request& run_request);

/// A hardened container that stays up, for `docker exec`.
class exec_container {
public:
    explicit exec_container(const cofferdam::request& request_template);
    exec_container(const exec_container&) = delete;
    exec_container& operator=(const exec_container&) = delete;
    ~exec_container();

    void run(const std::string& script) const;
    [[nodiscard]] const std::string& name() const { return name_; }

private:
    std::string name_;
};

} // namespace bench
