#pragma once

#include "batch/claims.hpp"
#include "rpc/endpoint.hpp"

#include <deque>
#include <set>

namespace cofferdam::batch {

struct configuration {
    std::size_t jobs = 1;
    std::size_t max_queued = 1;
    std::size_t max_sandboxes = 0;
    std::optional<std::uint64_t> max_memory; ///< The runner's, if the engine does not decide it.
    /// Returns whether the client is leaving results unread, in which case no line starts.
    std::function<bool()> backed_up;
    std::function<void(const result&)> on_result;
};

/// Runs the lines of a batch, and sends each result when it is ready. Lines queue here and not in the runner, so that a
/// slow reader of the results holds the runs back.
class server final : public rpc::endpoint {
public:
    /// `state` must outlive this object.
    server(serve::session& state, configuration config, rpc::message_sink send);

    std::function<void()> parse(rpc::input_line input, std::size_t max_depth) override;
    /// A client may write many lines before it reads any result, so unread results do not stop the input.
    [[nodiscard]] bool takes_input(bool backed_up) const override;
    void on_drained() override { start_lines(); }
    void on_stop() override { stopped_ = true; }

    [[nodiscard]] std::size_t running() const { return running_; }
    [[nodiscard]] std::size_t waiting() const { return calls.size() - running_; }

private:
    struct pending_line;
    using shared_line = std::shared_ptr<pending_line>;

    void start_lines();
    void admit(const shared_line& next);
    awaitable<void> await_turn(shared_line next);
    void start(const shared_line& next);
    void answer(pending_line& ended, error_code error, result outcome);

    serve::session& state_;
    configuration config_;
    rpc::message_sink send_;
    std::deque<shared_line> unadmitted_;
    std::deque<shared_line> ready_; ///< The lines that have waited for their turn, and now wait for a job.
    std::multiset<std::uint64_t> awaited_memory_{0}; ///< The `memory` of each line that is admitted and not started.
    claims claims_;
    async_mutex turns_;
    std::size_t running_ = 0;
    bool probing_ = false;
    bool stopped_ = false;
};

} // namespace cofferdam::batch
