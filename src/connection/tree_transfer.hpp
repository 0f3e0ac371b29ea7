#pragma once

// Moves a tree of files between the host's disk and a job's stream, while the job runs.

#include "connection/execution.hpp"
#include "filetree/tree_packer.hpp"
#include "filetree/tree_unpacker.hpp"

namespace cofferdam {

/// The host's side of a job that sends or receives a tree.
class tree_transfer {
public:
    /// Runs one blocking step of the transfer, off the loop. It can give the step another user's rights.
    using step_wrapper = std::function<void(const std::function<void()>& step)>;

    virtual ~tree_transfer() = default;

    /// Runs `job` with the tree on its stdin or stdout. Throws as `execution::run` does, and what a step has thrown.
    /// A file that cannot be read or written is not thrown; `tree` reports it.
    awaitable<void> run(channel& link, job_spec job, job_context context, result& outcome);

    [[nodiscard]] virtual const filetree::tree_stream& tree() const = 0;

protected:
    explicit tree_transfer(step_wrapper wrapper) : wrapper_(std::move(wrapper)) {}

    /// Prepares the job's streams for this direction, and returns the sink for its output.
    virtual output_sink& connect(job_spec& job) = 0;
    /// Moves the tree until it is whole, a file fails, or the job ends.
    virtual awaitable<void> move_tree(execution& job) = 0;

    awaitable<void> run_step(const std::function<void()>& step);

    notifier job_progress_;
    bool job_ended_ = false;

private:
    awaitable<void> move_tree_or_abort(execution& job);

    step_wrapper wrapper_;
};

/// Sends a tree from the host to the job's stdin.
class tree_sender final : public tree_transfer {
public:
    explicit tree_sender(filetree::tree_packer& packer, step_wrapper wrapper = {})
        : tree_transfer(std::move(wrapper)), packer_(packer) {}

    [[nodiscard]] const filetree::tree_stream& tree() const override { return packer_; }

private:
    output_sink& connect(job_spec& job) override;
    awaitable<void> move_tree(execution& job) override;

    filetree::tree_packer& packer_;
    buffered_sink sink_;
};

/// Unpacks the job's stdout on the host.
class tree_receiver final : public tree_transfer {
public:
    explicit tree_receiver(filetree::tree_unpacker& unpacker, step_wrapper wrapper = {})
        : tree_transfer(std::move(wrapper)), unpacker_(unpacker) {}

    [[nodiscard]] const filetree::tree_stream& tree() const override { return unpacker_; }

private:
    output_sink& connect(job_spec& job) override;
    awaitable<void> move_tree(execution& job) override;

    filetree::tree_unpacker& unpacker_;
    stream_sink sink_;
};

} // namespace cofferdam
