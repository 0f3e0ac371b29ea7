#pragma once

#include "link/execution.hpp"
#include "runner/core.hpp"

namespace cofferdam::detail {

/// One request on its way: validate, ask the gate, queue, hydrate, lease a container, execute, sync.
/// But for its constructor and its constant members, on the strand.
class run : public std::enable_shared_from_this<run> {
public:
    run(std::shared_ptr<core> owner, request asked, bool streaming);

    const std::shared_ptr<core> home;
    const shared_operation op;

    /// Does not throw. The caller keeps the run alive.
    awaitable<void> perform();

    [[nodiscard]] bool started() const { return started_; }
    [[nodiscard]] bool done() const { return done_; }
    [[nodiscard]] error_code error() const { return error_; }
    result& outcome() { return outcome_; }

    /// Null until the command is sent to a container.
    execution* command() { return execution_.get(); }
    /// The next output for a streaming reader: the command's, or the reason for a refusal.
    std::optional<chunk> take_output();

    /// `wake` hears of the next output, the next input taken, the start and the end.
    void watch(const shared_event& wake) { watchers_.add(wake); }

private:
    awaitable<void> steps();
    awaitable<std::optional<host_folder>> locate_workspace();
    awaitable<void> await_start();
    awaitable<void> await_admission();
    awaitable<void> lease(const pool_key& key);
    awaitable<void> execute(const pool_key& key);
    void release_container();
    awaitable<void> sync();
    awaitable<void> audit();
    void conclude();
    void tell(run_event::kind what) const;

    [[nodiscard]] std::chrono::milliseconds patience() const;
    [[nodiscard]] const request::settings& asked() const { return request_.values(); }

    request request_;
    bool streaming_;
    clock::time_point submitted_ = clock::now();

    std::optional<workspace::turn> turn_;
    bool must_sync_ = false;
    admission::entry entry_;
    pool::claim claim_;
    std::unique_ptr<execution> execution_;
    bool refusal_unread_ = false;

    bool started_ = false;
    bool done_ = false;
    error_code error_;
    result outcome_;
    watchers watchers_;
};

} // namespace cofferdam::detail
