#include "guest/python/interpreter.hpp"
#include "protocol/cells.hpp"
#include "protocol/codec.hpp"

#include <algorithm>
#include <csignal>

namespace cofferdam::guest {
namespace {

/// How long an interpreter has to give up a cell, after which it is killed. The host waits 3 s for the report.
constexpr std::chrono::milliseconds cell_abandon_timeout{2000};

/// An interrupt is repeated, since it may come before the cell has begun, or be caught.
constexpr std::chrono::milliseconds interrupt_interval{250};

/// A cell in an interpreter.
class cell_job final : public resident_job {
public:
    cell_job(parameters params, const process_tracker& tracker, std::uint64_t tag, std::shared_ptr<interpreter> python,
             std::uint64_t display_limit)
        : resident_job(std::move(params), tracker, tag, *python, cell_abandon_timeout), python_(std::move(python)),
          display_room_(protocol::max_display_bytes(display_limit)) {}

    void signal(int number) override {
        // The process group is not signalled: it also holds what earlier cells left in the background.
        if (!exited_) {
            ::kill(pid_, number);
            signal_tagged_processes(number);
        }
    }

    void on_quiesce() override {
        // A cell that has already ended keeps its own result.
        read_waiting_messages();
        resident_job::on_quiesce();
    }

    bool ready_to_finish() override {
        if (python_->alive() && is_overdue()) {
            ::kill(pid_, SIGKILL);
        } else if (phase_ == phase::killing && clock::now() >= next_interrupt_) {
            interrupt();
        }
        return resident_job::ready_to_finish();
    }

private:
    [[nodiscard]] bool borrows_pipes() const override { return true; }

    [[nodiscard]] int messages_fd() const override {
        return exited_ || outgoing_.size() >= protocol::stream_window ? -1 : python_->messages().poll_fd();
    }

    void read_messages() override {
        for (int left = 16; left > 0 && messages_fd() >= 0 && read_message(); --left) {
        }
    }

    /// The socket's buffer bounds these, but a writer may go on filling it.
    void read_waiting_messages() {
        for (int left = 1000; left > 0 && !has_ended_ && read_message(); --left) {
        }
    }

    /// Returns whether there was one.
    bool read_message() {
        std::array<char, protocol::max_payload> buffer;
        const auto message = python_->messages().receive_into(buffer);
        if (!message) {
            return false;
        }
        if (message->empty()) {
            python_->messages().close();
            return false;
        }
        if (message->front() == static_cast<char>(protocol::cell_message::ended)) {
            on_ended(message->substr(1) == "0");
        } else if (message->size() <= display_room_) {
            display_room_ -= message->size();
            protocol::append_frames(outgoing_, protocol::frame_type::display, *message);
        }
        return true;
    }

    void on_ended(bool succeeded) {
        has_ended_ = true;
        if (!exited_) {
            report_.peak_memory_bytes = std::max(report_.peak_memory_bytes, python_->peak_memory());
            record_exit(succeeded ? 0 : 1, report_.stopped ? SIGINT : 0);
        }
    }

    void interrupt() {
        next_interrupt_ = clock::now() + interrupt_interval;
        if (!exited_) {
            ::kill(pid_, SIGINT);
        }
    }

    void stop_processes(bool gently) override {
        interrupt();
        resident_job::stop_processes(gently);
    }

    void clean_up() override {
        // An interpreter that has died may have displayed something first.
        read_waiting_messages();
        python_->on_cell_finished();
        resident_job::clean_up();
    }

    std::shared_ptr<interpreter> python_;
    std::uint64_t display_room_;
    bool has_ended_ = false; ///< Whether the interpreter has said so.
    clock::time_point next_interrupt_;
};

} // namespace

std::unique_ptr<job> make_cell_job(job::parameters params, const process_tracker& tracker, std::uint64_t tag,
                                   std::shared_ptr<interpreter> python) {
    const auto display_limit = params.command.display_limit;
    return std::make_unique<cell_job>(std::move(params), tracker, tag, std::move(python), display_limit);
}

} // namespace cofferdam::guest
