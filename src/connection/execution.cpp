#include "connection/execution.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"

#include <csignal>

namespace cofferdam {
namespace {

using namespace std::chrono_literals;

/// The time that a job has to reach the guest. It matters only if the guest never says that the job has started.
constexpr auto delivery_allowance = 5s;
/// This long after the host's deadline, the guest stops the job by itself.
constexpr auto backstop_delay = 2s;

} // namespace

execution::execution(channel& link, job_spec job, output_sink& sink, job_context context,
                     std::function<void()> on_progress)
    : link_(link), job_(std::move(job)), sink_(sink), context_(context), on_progress_(std::move(on_progress)),
      captured_{output_buffer{job_.output_limit}, output_buffer{job_.output_limit}},
      deadline_(after(job_.timeout + delivery_allowance)) {
    if (!job_.streams_input) {
        input_.preset(job_.input);
    }
    sink_.begin(job_.output_limit);
    queue_job();
}

void execution::queue_job() {
    auto command = std::move(job_.command);
    const std::chrono::milliseconds backstop = job_.timeout + job_.termination_grace + backstop_delay;
    command.backstop_ms = static_cast<std::uint64_t>(backstop.count());
    if (!sink_.is_live() && job_.on_overflow == overflow::keep_ends &&
        captured_[0].tail_limit() <= job_.max_guest_tail) {
        command.head_bytes = captured_[0].head_limit();
        command.tail_bytes = captured_[0].tail_limit();
    }
    command.batches_output = !sink_.is_live();
    command.has_input = job_.streams_input || !job_.input.empty();
    // The guest otherwise holds `started` back for up to 20 ms, and the timeout counts from its arrival.
    command.announce_start = sink_.is_live() || job_.timeout < 1s;

    link_.job_in_progress = true;
    if (job_.script) {
        link_.queue(protocol::frame_type::script_part, *job_.script);
    }
    link_.queue(std::move(command));
    link_.queue(protocol::frame_type::start);
}

awaitable<void> execution::run(result& outcome) {
    for (bool over = false; !over;) {
        const auto deadline = deadline_;
        const auto over_or_rescheduled = [&] {
            over = advance();
            return over || deadline_ != deadline;
        };
        co_await wait_until(context_.op.changes(), link_.changes(), over_or_rescheduled, deadline);
    }
    input_.abandon();
    on_progress_();
    passed_limit_ = find_passed_limit();
    outcome.out = captured_[0].take();
    outcome.err = captured_[1].take();
    displayed_.finish(outcome);
    if (finished_) {
        used_ = {finished_->cpu_us, finished_->peak_memory_bytes};
    }
    // A command that is cut off has used these too.
    record_usage(outcome, used_);

    if (finished_ && finished_->quiesced) {
        outcome.duration = time_since(start_time_);
        throw failure{errc::container_lost, "the command was killed because its sandbox is closing"};
    }
    if (finished_) {
        record_outcome(outcome, *finished_, reason_, passed_limit_);
    } else if (start_failed_ && start_failed_->bad_cwd) {
        throw failure{errc::invalid_request,
                      "cannot enter cwd " + quote(cwd_) + ": " + one_line(start_failed_->reason)};
    } else if (start_failed_ && start_failed_->unenforceable) {
        throw failure{errc::limit_unenforceable, one_line(start_failed_->reason)};
    } else if (start_failed_) {
        throw failure{start_failed_->bad_user ? errc::invalid_request : errc::start_failed,
                      one_line(start_failed_->reason)};
    } else {
        co_await report_lost_container(outcome);
    }
}

bool execution::output_over_limit() const {
    return job_.on_overflow == overflow::stop && (captured_[0].overflowed() || captured_[1].overflowed());
}

std::optional<limit_kind> execution::find_passed_limit() const {
    if (output_over_limit()) {
        return limit_kind::output;
    }
    const bool over_cpu = finished_ && cpu_limit_us_ != 0 && finished_->cpu_us > cpu_limit_us_;
    return over_cpu ? std::optional{limit_kind::cpu_time} : std::nullopt;
}

bool execution::advance() {
    for (bool got_frames = true; got_frames;) {
        check_stop();
        send_pending();
        on_progress_();
        got_frames = false;
        // When `next` has no frame it starts a read, whose completion notifies the channel.
        while (const auto frame = link_.job_in_progress ? link_.next() : std::nullopt) {
            got_frames = true;
            if (!handle(*frame)) {
                link_.reject("the guest sent a frame that is malformed or out of order");
            }
            link_.job_in_progress = !finished_ && !start_failed_;
        }
        if (!link_.job_in_progress || link_.broken() || phase_ == phase::given_up) {
            return true;
        }
    }
    return false;
}

awaitable<void> execution::report_lost_container(result& outcome) {
    outcome.duration = time_since(start_time_);
    const auto unconfirmed = "the command may still be running in " + link_.name() + ": ";
    if (!link_.broken()) {
        throw failure{errc::stop_unconfirmed,
                      unconfirmed + "it was not killed within " + to_text(context_.stop.engine_timeout)};
    }
    // The end of the stream proves nothing, because the engine's client can die while the container lives.
    const auto exit = co_await link_.close();
    const auto message = exit.message.empty() ? "its guest went away" : exit.message;
    if (!exit.gone) {
        throw failure{errc::stop_unconfirmed, unconfirmed + message};
    }
    if (!killed_container() && !exit.out_of_memory) {
        throw failure{exit.cause, "the container ended before the command's result came: " + message};
    }
    protocol::finished report;
    report.signal = SIGKILL;
    report.stopped = !exit.out_of_memory;
    report.oom_killed = exit.out_of_memory;
    report.cpu_us = used_.cpu_us;
    report.peak_memory_bytes = used_.peak_memory_bytes;
    report.duration_us = static_cast<std::uint64_t>(outcome.duration.count());
    record_outcome(outcome, report, reason_, passed_limit_);
    add_warning(outcome, warning_code::report_missing,
                "the container was killed before the guest reported, so the end of the output is missing, and the "
                "CPU time and the peak memory may be too low");
}

std::uint64_t execution::write_input(std::string bytes) {
    wake();
    return input_.append(std::move(bytes));
}

void execution::close_input() {
    input_.close();
    wake();
}

void execution::signal(int number) {
    signals_.push_back(number);
    wake();
}

void execution::resize(protocol::resize size) {
    new_size_ = size;
    wake();
}

void execution::abort() {
    aborted_ = true;
    wake();
}

void execution::send_pending() {
    if (const auto size = std::exchange(new_size_, std::nullopt)) {
        link_.queue(*size);
    }
    for (auto part = input_.take(); !part.empty(); part = input_.take()) {
        link_.queue(protocol::frame_type::input, part);
    }
    if (input_.take_end()) {
        link_.queue(protocol::frame_type::input_end);
    }
    for (const auto source : {stream::out, stream::err}) {
        if (const auto credit = sink_.take_credit(source); credit > 0) {
            link_.queue(protocol::output_credit{static_cast<protocol::stream>(source), credit});
        }
    }
    for (const int number : std::exchange(signals_, {})) {
        link_.queue(protocol::signal{static_cast<std::uint64_t>(number)});
    }
    link_.flush();
}

bool execution::handle(const protocol::frame& frame) {
    using protocol::frame_type;
    if (!started_ && frame.type == frame_type::input_credit) {
        // The guest is collecting the input for a file.
        deadline_ = phase_ == phase::running ? after(job_.timeout + delivery_allowance) : deadline_;
    } else if (!started_) {
        if (frame.type == frame_type::started) {
            started_ = protocol::decode<protocol::started>(frame.payload);
            start_time_ = clock::now();
            deadline_ = phase_ == phase::running ? after(job_.timeout) : deadline_;
        } else if (frame.type == frame_type::start_failed) {
            start_failed_ = protocol::decode<protocol::start_failed>(frame.payload);
        }
        return started_ || start_failed_;
    }
    switch (frame.type) {
    case frame_type::out:
        return handle_output(stream::out, frame.payload);
    case frame_type::err:
        return handle_output(stream::err, frame.payload);
    case frame_type::skipped: {
        const auto skipped = protocol::decode<protocol::skipped>(frame.payload);
        if (skipped) {
            captured_[static_cast<std::size_t>(skipped->which)].skip(skipped->bytes);
        }
        return skipped.has_value();
    }
    case frame_type::input_credit: {
        const auto credit = protocol::decode<protocol::input_credit>(frame.payload);
        input_.grant(credit ? credit->bytes : 0);
        return credit.has_value();
    }
    case frame_type::input_closed:
        input_.abandon();
        return true;
    case frame_type::display:
        return displayed_.add(frame.payload);
    case frame_type::progress: {
        const auto used = protocol::decode<protocol::progress>(frame.payload);
        used_ = used.value_or(used_);
        return used.has_value();
    }
    case frame_type::finished:
        finished_ = protocol::decode<protocol::finished>(frame.payload);
        return finished_.has_value();
    default:
        return false;
    }
}

bool execution::handle_output(stream source, std::string_view bytes) {
    captured_[static_cast<std::size_t>(source)].append(bytes);
    return !bytes.empty() && sink_.write(source, bytes);
}

void execution::check_stop() {
    const bool due = clock::now() >= deadline_;
    if (phase_ == phase::running) {
        if (aborted_ || context_.op.interrupted()) {
            reason_ = stop_reason::cancellation;
        } else if (output_over_limit()) {
            reason_ = stop_reason::overflow;
        } else if (due) {
            reason_ = stop_reason::timeout;
        } else {
            return;
        }
    } else if (!due && !(phase_ == phase::terminating && context_.op.past_deadline())) {
        return;
    } else if (phase_ == phase::stopping && link_.running_since() > clock::now() - context_.stop.guest_timeout) {
        // The guest's time to answer does not count while its container is paused.
        deadline_ = after(context_.stop.guest_timeout);
        return;
    }
    escalate();
}

void execution::escalate() {
    if (phase_ == phase::running && job_.termination_grace > 0ms && reason_ != stop_reason::overflow &&
        !context_.op.past_deadline()) {
        link_.queue(protocol::stop{true});
        phase_ = phase::terminating;
        deadline_ = after(job_.termination_grace);
        return;
    }
    if (phase_ < phase::stopping) {
        // The guest is asked even if the container is killed next: it is quicker, and has the last of the output.
        link_.queue(protocol::stop{false});
        phase_ = phase::stopping;
        deadline_ = after(context_.stop.guest_timeout);
        if (context_.stop.guest_timeout > 0ms) {
            return;
        }
    }
    link_.kill();
    phase_ = phase_ == phase::stopping ? phase::killing_container : phase::given_up;
    deadline_ = after(context_.stop.engine_timeout);
}

} // namespace cofferdam
