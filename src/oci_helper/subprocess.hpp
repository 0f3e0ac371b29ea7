#pragma once

#include <functional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace cofferdam::oci_helper {

/// Starts a program with this process's three standard streams, and no other descriptor. `prepare` runs in the
/// child first. If the child cannot get as far as the program, it says why and fails.
pid_t start_program(std::vector<std::string> argv, const std::function<void()>& prepare = {});

/// Waits for a child, and returns whether it has exited with 0.
bool succeeds(pid_t pid);

/// Runs a program without input. Returns what it has printed if it fails, and otherwise an empty string.
std::string failure_of(std::vector<std::string> argv);

} // namespace cofferdam::oci_helper
