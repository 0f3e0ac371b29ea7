#include "connection/execution.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <csignal>

namespace cofferdam {
namespace {

using namespace std::chrono_literals;
using protocol::frame_type;

/// For the command to reach the guest; it matters only if the guest never says that it has started.
constexpr auto delivery_allowance = 5s;
/// After the host's deadline, the guest stops the command by itself.
constexpr auto backstop_delay = 2s;

/// A longer tail is not kept in the container, whose memory it would take from the command.
std::uint64_t longest_guest_tail(const request::settings& asked) {
    return std::min<std::uint64_t>(4UL << 20U, asked.memory.value_or(UINT64_MAX) / 64);
}

std::size_t index_of(stream which) {
    return static_cast<std::size_t>(which);
}

} // namespace

std::vector<std::string> as_variables(const std::map<std::string, std::string>& env) {
    std::vector<std::string> variables;
    for (const auto& [name, value] : env) {
        variables.emplace_back(name).append("=").append(value);
    }
    return variables;
}

void add_missing(std::vector<std::string>& variables, const std::map<std::string, std::string>& more) {
    for (const auto& [name, value] : more) {
        auto variable = name + '=';
        if (std::ranges::none_of(variables, [&](const auto& one) { return one.starts_with(variable); })) {
            variables.push_back(std::move(variable.append(value)));
        }
    }
}

execution::execution(const request::settings& asked, shared_event wake, plan how)
    : asked_(asked), wake_(std::move(wake)), plan_(std::move(how)),
      kept_{output_buffer{asked.output_limit}, output_buffer{asked.output_limit}} {
    if (!asked.streams_input) {
        input_.preset(asked.input ? std::string_view{*asked.input} : std::string_view{});
    }
}

awaitable<void> execution::run(channel& link, result& outcome) {
    began_ = clock::now();
    deadline_ = after(asked_.timeout + delivery_allowance);
    send_command(link);
    for (;;) {
        check_stop(link);
        send_pending(link);
        plan_.on_progress();
        // `next` starts a read when it has no frame, and that read is what ends this wait.
        bool progressed = false;
        while (!concluded()) {
            const auto frame = link.next(wake_);
            if (!frame) {
                break;
            }
            progressed = true;
            if (!handle(*frame)) {
                link.reject("the guest sent a frame that is malformed or out of order");
            }
        }
        if (concluded() || link.broken() || phase_ == phase::given_up) {
            break;
        }
        if (!progressed) {
            co_await wake_->wait(deadline_);
        }
    }

    input_.abandon();
    plan_.on_progress();
    outcome.out = kept_[0].take();
    outcome.err = kept_[1].take();
    if (finished_ && finished_->quiesced) {
        outcome.duration = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - began_);
        throw failure{errc::container_lost, "the command was killed because its sandbox is closing"};
    }
    if (finished_) {
        record_outcome(outcome, *finished_, reason_);
    } else if (refused_ && refused_->bad_cwd) {
        throw failure{errc::invalid_request,
                      "cannot enter cwd " + quote(asked_.cwd) + ": " + one_line(refused_->reason)};
    } else if (refused_) {
        throw failure{errc::start_failed, one_line(refused_->reason)};
    } else {
        co_await account_for_loss(link, outcome);
    }
}

awaitable<void> execution::account_for_loss(channel& link, result& outcome) {
    outcome.duration = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - began_);
    const auto unconfirmed = "the command may still be running in " + link.name() + ": ";
    if (!link.broken()) {
        throw failure{errc::stop_unconfirmed, unconfirmed + "it was not killed within " + to_text(plan_.stop_timeout)};
    }
    // The end of the stream proves nothing: a client can die while its container lives.
    const auto end = co_await link.close();
    const auto words = end.message.empty() ? "its guest went away" : end.message;
    if (!end.gone) {
        throw failure{errc::stop_unconfirmed, unconfirmed + words};
    }
    if (phase_ < phase::killed) {
        throw failure{end.cause, "the container ended before the command's result came: " + words};
    }
    protocol::finished report;
    report.signal = SIGKILL;
    report.stopped = true;
    report.duration_us = static_cast<std::uint64_t>(outcome.duration.count());
    record_outcome(outcome, report, reason_);
    add_warning(outcome, "the container was killed before the guest reported, so the end of the output, the CPU time "
                         "and the peak memory are missing");
}

void execution::send_command(channel& link) const {
    auto command = plan_.base;
    command.argv = asked_.argv;
    if (asked_.terminal) {
        command.terminal = {asked_.terminal->first, asked_.terminal->second};
    }
    command.file_size_limit = asked_.file_size.value_or(UINT64_MAX);
    const std::chrono::milliseconds backstop = asked_.timeout + asked_.termination_grace + backstop_delay;
    command.backstop_ms = static_cast<std::uint64_t>(backstop.count());
    if (!plan_.streaming && !plan_.tap && asked_.on_overflow == overflow::keep_ends &&
        kept_[0].tail_limit() <= longest_guest_tail(asked_)) {
        command.head_bytes = kept_[0].head_limit();
        command.tail_bytes = kept_[0].tail_limit();
    }
    command.has_input = asked_.has_input();
    // Otherwise the news, and so the deadline, may come 20 ms late.
    command.announce_start = plan_.streaming || plan_.tap || asked_.timeout < 1s;

    if (asked_.script) {
        link.queue(frame_type::script_part, *asked_.script);
    }
    link.queue(std::move(command));
    link.queue(frame_type::start);
}

void execution::send_pending(channel& link) {
    if (const auto size = std::exchange(new_size_, std::nullopt)) {
        link.queue(*size);
    }
    for (auto part = input_.take(); !part.empty(); part = input_.take()) {
        link.queue(frame_type::input, part);
    }
    if (input_.take_end()) {
        link.queue(frame_type::input_end);
    }
    for (const auto which : {stream::out, stream::err}) {
        if (const auto credit = output_.take_credit(which); credit > 0) {
            link.queue(protocol::output_credit{static_cast<protocol::stream>(which), credit});
        }
    }
    for (const int number : std::exchange(signals_, {})) {
        link.queue(protocol::signal{static_cast<std::uint64_t>(number)});
    }
    link.flush();
}

bool execution::handle(const protocol::frame& frame) {
    if (!started_) {
        if (frame.type == frame_type::started) {
            started_ = protocol::decode<protocol::started>(frame.payload);
            began_ = clock::now();
            deadline_ = phase_ == phase::running ? after(asked_.timeout) : deadline_;
        } else if (frame.type == frame_type::start_failed) {
            refused_ = protocol::decode<protocol::start_failed>(frame.payload);
        }
        return started_ || refused_;
    }
    switch (frame.type) {
    case frame_type::out:
        return handle_output(stream::out, frame.payload);
    case frame_type::err:
        return handle_output(stream::err, frame.payload);
    case frame_type::skipped: {
        const auto skipped = protocol::decode<protocol::skipped>(frame.payload);
        if (skipped) {
            kept_[static_cast<std::size_t>(skipped->which)].skip(skipped->bytes);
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
    case frame_type::finished:
        finished_ = protocol::decode<protocol::finished>(frame.payload);
        return finished_.has_value();
    default:
        return false;
    }
}

bool execution::handle_output(stream which, std::string_view bytes) {
    kept_[index_of(which)].append(bytes);
    if (plan_.tap) {
        plan_.tap(which, bytes);
    }
    if (!plan_.streaming) {
        output_.consume(which, bytes.size());
    }
    return !bytes.empty() && (!plan_.streaming || output_.push(which, bytes));
}

void execution::check_stop(channel& link) {
    const bool due = clock::now() >= deadline_;
    if (phase_ == phase::running) {
        if (plan_.cancelled()) {
            reason_ = stop_reason::cancellation;
        } else if (asked_.on_overflow == overflow::stop && (kept_[0].overflowed() || kept_[1].overflowed())) {
            reason_ = stop_reason::overflow;
        } else if (due) {
            reason_ = stop_reason::timeout;
        } else {
            return;
        }
    } else if (!due) {
        return;
    }
    escalate(link);
}

void execution::escalate(channel& link) {
    if (phase_ == phase::running && asked_.termination_grace > 0ms && reason_ != stop_reason::overflow) {
        link.queue(protocol::stop{true});
        phase_ = phase::terminating;
        deadline_ = after(asked_.termination_grace);
        return;
    }
    if (phase_ < phase::asked) {
        // Also when the container is about to be killed: the guest is quicker, and has the last of the output.
        link.queue(protocol::stop{false});
        phase_ = phase::asked;
        deadline_ = after(plan_.guest_grace);
        if (plan_.keep_container) {
            return;
        }
    }
    link.kill();
    phase_ = phase_ == phase::asked ? phase::killed : phase::given_up;
    deadline_ = after(plan_.stop_timeout);
}

} // namespace cofferdam
