#include "memory/memory_guest.hpp"

#include "base/text.hpp"

#include <boost/asio/post.hpp>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <ranges>
#include <sstream>

namespace testing {

using protocol::frame_type;

void memory_guest::read(std::span<char> buffer, std::function<void(std::size_t)> done) {
    read_buffer_ = buffer;
    on_read_ = std::move(done);
    complete_read();
}

void memory_guest::complete_read() {
    if (on_read_ && (!output_.empty() || dead_)) {
        const auto size = output_.copy(read_buffer_.data(), read_buffer_.size());
        output_.erase(0, size);
        asio::post(engine_.strand, [done = std::exchange(on_read_, nullptr), size] { done(size); });
    }
}

void memory_guest::write(std::string_view bytes, std::function<void(bool)> done) {
    while (!bytes.empty() && !dead_ && !silent_) {
        const auto space = decoder_.prepare();
        const auto size = bytes.copy(space.data(), space.size());
        bytes.remove_prefix(size);
        decoder_.commit(size);
        while (const auto frame = decoder_.next()) {
            handle(*frame);
        }
    }
    asio::post(engine_.strand, [done = std::move(done), written = !dead_] { done(written); });
}

void memory_guest::close_input() {
    if (!silent_) {
        die();
    }
}

void memory_guest::die() {
    dead_ = true;
    changes_.notify();
    complete_read();
}

bool memory_guest::is_running(const std::string& text) const {
    return !dead_ &&
           std::ranges::any_of(jobs_, [&](const auto& entry) { return contains(entry.second->script, text); });
}

void memory_guest::send_bytes(std::uint64_t job_id, std::string_view bytes) {
    if (dead_ || silent_) {
        return;
    }
    if (is_sandbox_) {
        protocol::append_message(output_, protocol::select{job_id});
    }
    output_ += bytes;
    complete_read();
}

void memory_guest::send_output(std::uint64_t job_id, std::string_view text) {
    if (!text.empty()) {
        std::string bytes;
        protocol::append_frames(bytes, frame_type::out, text);
        send_bytes(job_id, bytes);
    }
}

void memory_guest::start_task(awaitable<void> work) {
    // The handler also keeps this object alive until the task has ended.
    spawn(engine_.strand, std::move(work),
          [self = shared_from_this()](const failure& cause) { self->engine_.violations.emplace_back(cause.what()); });
}

void memory_guest::handle(const protocol::frame& frame) {
    const auto found = jobs_.find(selected_job_);
    // As in the real guest, frames for a job that has finished have no effect.
    const auto job = found != jobs_.end() ? found->second : std::make_shared<guest_job>();
    switch (frame.type) {
    case frame_type::setup:
        start_task(answer_setup());
        break;
    case frame_type::ping:
        start_task(answer_ping());
        break;
    case frame_type::become_sandbox:
        is_sandbox_ = true;
        break;
    case frame_type::select:
        selected_job_ = protocol::decode<protocol::select>(frame.payload).value().job;
        break;
    case frame_type::script_part:
        next_script_ += frame.payload;
        break;
    case frame_type::command_part:
        next_command_ += frame.payload;
        break;
    case frame_type::start:
        start_job();
        break;
    case frame_type::input:
        job->input += frame.payload;
        break;
    case frame_type::input_end:
        job->input_ended = true;
        break;
    case frame_type::stop:
        start_task(stop_job(job));
        break;
    case frame_type::ask_activity:
        send(selected_job_, protocol::activity{});
        break;
    case frame_type::ask_usage:
        start_task(answer_usage(protocol::decode<protocol::ask_usage>(frame.payload).value()));
        break;
    case frame_type::quiesce:
        record("quiesce");
        for (const auto& [id, running] : jobs_) {
            running->quiesced = true;
        }
        files_.clear();
        break;
    case frame_type::reset:
        if (std::exchange(resetting_, true) || is_sandbox_) {
            engine_.violations.push_back(name_ + " got a reset out of order");
        }
        record(jobs_.empty() ? "reset" : "reset after the job");
        start_task(reset());
        break;
    default:
        break;
    }
    changes_.notify();
}

void memory_guest::start_job() {
    if (resetting_ || jobs_.contains(selected_job_)) {
        engine_.violations.push_back(name_ + " got a job while it was busy");
        return;
    }
    auto& job = *(jobs_[selected_job_] = std::make_shared<guest_job>());
    job.command = protocol::decode<protocol::command>(std::exchange(next_command_, {})).value();
    job.script = std::exchange(next_script_, {});
    const std::map<protocol::file_verb, std::string> names{{protocol::file_verb::none, "run "},
                                                           {protocol::file_verb::read, "read "},
                                                           {protocol::file_verb::write, "write "},
                                                           {protocol::file_verb::scan, "scan "}};
    const auto name = names.find(job.command.file.verb);
    record((name != names.end() ? name->second : "copy ") + job.script + job.command.file.path);
    start_task(run_job(selected_job_));
}

awaitable<bool> memory_guest::survive(step which) {
    const auto outcome = co_await engine_.perform(which);
    if (outcome == fault::error) {
        die();
    } else if (outcome == fault::garbage) {
        send_bytes(0, std::string(protocol::header_size, '\xff'));
    }
    silent_ = silent_ || outcome == fault::hang;
    co_return !dead_ && !silent_;
}

awaitable<void> memory_guest::answer_setup() {
    co_await survive(step::hello);
    send(0, protocol::hello{});
}

awaitable<void> memory_guest::answer_ping() {
    co_await survive(step::ping);
    std::string bytes;
    protocol::append_frames(bytes, frame_type::pong);
    send_bytes(0, bytes);
}

awaitable<void> memory_guest::answer_usage(protocol::ask_usage request) {
    if (request.is_last) {
        for (const auto& [id, running] : jobs_) {
            running->quiesced = true;
        }
        changes_.notify();
        co_await wait_until(changes_, [this] { return jobs_.empty() || dead_; });
    }
    protocol::usage report{.answered = request.number, .has_processes = burning_since_.has_value()};
    report.cpu_us = burning_since_ ? static_cast<std::uint64_t>(time_since(*burning_since_).count()) : 0;
    send(0, report);
}

awaitable<void> memory_guest::stop_job(std::shared_ptr<guest_job> job) {
    job->stopped = co_await survive(step::stop);
    changes_.notify();
}

awaitable<void> memory_guest::reset() {
    co_await wait_until(changes_, [this] { return jobs_.empty() || dead_; });
    co_await survive(step::reset);
    files_.clear();
    resetting_ = false;
    send(0, protocol::reset_done{});
}

awaitable<void> memory_guest::run_job(std::uint64_t id) {
    const auto job = jobs_.at(id);
    co_await survive(step::job_start);
    send(id, protocol::started{});
    const auto began = clock::now();
    auto work = job->command.file.verb == protocol::file_verb::none ? run_script(id) : run_file_request(id);
    const int exit_code = co_await std::move(work);

    protocol::finished report;
    report.exit_code = static_cast<std::uint8_t>(exit_code);
    report.stopped = job->stopped;
    report.quiesced = job->quiesced;
    report.signal = job->stopped || job->quiesced ? SIGKILL : 0;
    report.duration_us = static_cast<std::uint64_t>(time_since(began).count());
    co_await survive(step::job_end);
    jobs_.erase(id);
    changes_.notify();
    send(id, report);
}

awaitable<int> memory_guest::run_script(std::uint64_t id) {
    const auto job = jobs_.at(id);
    const auto interrupted = [&] { return job->stopped || job->quiesced || dead_; };
    int exit_code = 0;
    std::istringstream words{job->script};
    for (std::string word; !interrupted() && words >> word;) {
        const auto operand = word.substr(word.find(':') + 1);
        if (word.starts_with("say:")) {
            send_output(id, operand);
        } else if (word == "name") {
            send_output(id, name_);
        } else if (word.starts_with("file:")) {
            files_[operand] = operand;
        } else if (word == "burn") {
            burning_since_ = clock::now();
        } else if (word == "ls") {
            send_output(id, join(std::views::keys(files_)));
        } else if (word.starts_with("sleep:")) {
            co_await wait_until(changes_, interrupted, after(std::chrono::milliseconds{std::stol(operand)}));
        } else if (word.starts_with("exit:")) {
            exit_code = std::stoi(operand);
        } else {
            throw std::invalid_argument{"the in-memory guest has no word " + quote(word)};
        }
    }
    co_return exit_code;
}

/// Only `read` and `write` touch the files. Every other request succeeds with no output, as for an empty workspace.
awaitable<int> memory_guest::run_file_request(std::uint64_t id) {
    const auto job = jobs_.at(id);
    const auto& file = job->command.file;
    co_await wait_until(changes_, [&] { return job->input_ended || job->stopped || job->quiesced || dead_; });
    if (file.verb == protocol::file_verb::write) {
        files_[file.path] = job->input;
    } else if (file.verb == protocol::file_verb::read) {
        if (!files_.contains(file.path)) {
            co_return ENOENT;
        }
        std::string answer;
        protocol::file_entry entry;
        protocol::put_all(answer, entry.fields());
        send_output(id, answer + files_[file.path]);
    }
    co_return 0;
}

} // namespace testing
