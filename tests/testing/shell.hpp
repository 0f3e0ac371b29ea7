#pragma once

#include "base/text.hpp"

#include <doctest/doctest.h>

#include <filesystem>
#include <string>

/// Checks that `text` contains `part`, and shows both if it does not.
#define CHECK_HAS(text, part)                                                                                          \
    do {                                                                                                               \
        const auto whole_text = std::string{}.append(text);                                                            \
        CHECK_MESSAGE(cofferdam::contains(whole_text, part), whole_text, " lacks ", std::string{part});                \
    } while (false)

namespace testing {

/// A temporary folder that the destructor deletes. Its owner is a user that commands can run as.
class folder {
public:
    explicit folder(const std::string& prefix = "cofferdam-test-");
    folder(const folder&) = delete;
    folder& operator=(const folder&) = delete;
    ~folder();

    [[nodiscard]] const std::string& path() const { return path_; }
    std::string operator/(const std::string& name) const { return path_ + '/' + name; }

    /// Writes an executable file in the folder, and returns its path.
    std::string write(const std::string& name, const std::string& content) const; // NOLINT(modernize-use-nodiscard)
    /// Returns the content of a file in the folder, or an empty string if it is missing.
    [[nodiscard]] std::string read(const std::string& name) const;

private:
    std::string path_;
};

/// Holds the exit code and the output of a script that ran on the host.
struct shell_result {
    int code = -1;
    std::string out;
    std::string err;
};

/// Runs a bash script on the host, in a new folder, with `input` on stdin. In it:
/// - `cofferdam` and the examples are the built ones, and `$ENGINE` is the engine under test;
/// - `eventually COMMAND...` waits up to 30 s for a command to succeed;
/// - `containers_of PID` lists the containers of a process, and `none_left PID` succeeds if there are none;
/// - `end_container NAME`, `pause_container NAME` and `signal_container SIGNAL NAME` act on one from outside;
/// - `guest_of NAME` prints the id of its first process, and `describe_container NAME` the engine's record of it;
/// - `offer_image NAME` gives one of Docker's images to the oci engine if that is under test, whose store is `$STORE`,
///   and `withdraw_image NAME` removes it from there;
/// - `as_root COMMAND...` uses sudo if it must.
shell_result shell(const std::string& script, const std::string& input = {});

/// Runs a script with `shell`, and returns its stdout. The script must succeed.
std::string output_of(const std::string& script);

/// Returns the name of the engine under test: `$COFFERDAM_TEST_ENGINE`, or "docker-cli" by default.
std::string engine_name();

} // namespace testing
