#include "connection/tree_transfer.hpp"

#include "base/background.hpp"

namespace cofferdam {

awaitable<void> tree_transfer::run(channel& link, job_spec job, job_context context, result& outcome) {
    auto& sink = connect(job);
    execution running{link, std::move(job), sink, context, [this] { job_progress_.notify(); }};
    const background_task mover{context.op.strand(), move_tree_or_abort(running)};
    std::exception_ptr thrown;
    try {
        co_await running.run(outcome);
    } catch (...) {
        thrown = std::current_exception();
    }
    job_ended_ = true;
    job_progress_.notify();
    co_await wait_until(mover.changes(), [&] { return mover.done(); });
    // The job's own failure comes first, since it may say that processes are still running.
    if (thrown) {
        std::rethrow_exception(thrown);
    }
    co_await mover.join();
}

awaitable<void> tree_transfer::move_tree_or_abort(execution& job) {
    try {
        co_await move_tree(job);
    } catch (...) {
        job.abort();
        throw;
    }
    if (tree().error() != 0) {
        job.abort();
    }
}

awaitable<void> tree_transfer::run_step(const std::function<void()>& step) {
    return offload([this, &step] { wrapper_ ? wrapper_(step) : step(); }, effort::bulk);
}

output_sink& tree_sender::connect(job_spec& job) {
    job.streams_input = true;
    return sink_;
}

awaitable<void> tree_sender::move_tree(execution& job) {
    constexpr std::size_t part_size = 512UL << 10U;
    std::string part;
    const std::function<void()> pack = [&] { part = packer_.next(part_size); };
    const auto unwanted = [&] { return job_ended_ || job.input().abandoned(); };
    // One part is packed while the one before it is sent.
    for (std::uint64_t queued = 0; !packer_.done() && packer_.error() == 0 && !unwanted();) {
        co_await run_step(pack);
        co_await wait_until(job_progress_, [&] { return job.input().sent() >= queued || unwanted(); });
        queued = job.write_input(std::exchange(part, {}));
    }
    job.close_input();
}

output_sink& tree_receiver::connect(job_spec& job) {
    // The result needs only an error message.
    job.output_limit = 16UL << 10U;
    job.on_overflow = overflow::keep_ends;
    return sink_;
}

awaitable<void> tree_receiver::move_tree(execution& job) {
    std::vector<chunk> parts;
    const std::function<void()> unpack = [&] {
        for (const auto& part : parts) {
            unpacker_.feed(part.data);
        }
    };
    while (unpacker_.error() == 0) {
        co_await wait_until(job_progress_, [this] { return !sink_.empty() || job_ended_; });
        if (sink_.empty()) {
            break;
        }
        parts.clear();
        while (auto part = sink_.pop()) {
            if (part->stream == stream::out) {
                parts.push_back(*std::move(part));
            }
        }
        job.wake();
        co_await run_step(unpack);
    }
}

} // namespace cofferdam
