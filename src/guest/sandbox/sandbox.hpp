#pragma once

#include "guest/sandbox/shell.hpp"

#include <map>

namespace cofferdam::guest {

struct start_result {
    std::unique_ptr<job> running; ///< Null if there is a failure.
    protocol::start_failed failure = {};
    bool new_shell = false;
};

/// What a leased container has beside its running commands.
class sandbox {
public:
    sandbox(const launcher& by, std::unique_ptr<process_tracker> all) : launcher_(by), roster_(std::move(all)) {}

    /// `given` lacks its streams and its process.
    start_result start(job::setting given, const script_text& script);

    /// Reads and drops what is written there, so that a background process neither blocks nor gets SIGPIPE.
    void adopt(std::vector<descriptor> pipes);
    void on_death(const dead_child& child);

    void add_to(std::vector<pollfd>& fds) const;
    /// What `add_to` added, with nothing changed since.
    void serve(const pollfd* polled);

private:
    start_result start_in_shell(job::setting given, const script_text& script, std::uint64_t tag);

    const launcher& launcher_;
    std::unique_ptr<process_tracker> roster_;
    descriptor null_ = open_for_reading("/dev/null");
    std::map<std::string, std::shared_ptr<shell>> shells_;
    std::vector<descriptor> sinks_;
};

} // namespace cofferdam::guest
