#pragma once

#include "base/text.hpp"

#include <doctest/doctest.h>

#include <filesystem>
#include <string>

/// Shows both texts when it fails.
#define CHECK_HAS(text, part)                                                                                          \
    do {                                                                                                               \
        const auto whole_text = std::string{}.append(text);                                                            \
        CHECK_MESSAGE(cofferdam::contains(whole_text, part), whole_text, " lacks ", std::string{part});                \
    } while (false)

namespace testing {

/// A new folder, owned by a user that commands can run as, and deleted at the end.
class folder {
public:
    explicit folder(const std::string& prefix = "cofferdam-test-");
    folder(const folder&) = delete;
    folder& operator=(const folder&) = delete;
    ~folder();

    [[nodiscard]] const std::string& path() const { return path_; }
    std::string operator/(const std::string& name) const { return path_ + '/' + name; }

    /// Gives its path. It is executable.
    std::string write(const std::string& name, const std::string& content) const; // NOLINT(modernize-use-nodiscard)
    [[nodiscard]] std::string read(const std::string& name) const;

private:
    std::string path_;
};

struct shell_result {
    int code = -1;
    std::string out;
    std::string err;
};

/// Runs a bash script on the host, in a new folder, with `input` on stdin. In it:
/// - `cofferdam` and the examples are the built ones, and `$ENGINE` is the engine under test;
/// - `eventually COMMAND...` waits up to 30 s for a command to succeed;
/// - `containers_of PID` lists the containers of a process, and `none_left PID` succeeds if there are none;
/// - `end_container NAME` kills one from outside;
/// - `as_root COMMAND...` uses sudo if it must.
shell_result shell(const std::string& script, const std::string& input = {});

/// The output of a script that must succeed.
std::string output_of(const std::string& script);

std::string engine_name();

} // namespace testing
