#include "connection/cell_outputs.hpp"

#include "base/encoding.hpp"
#include "connection/outcome.hpp"
#include "protocol/codec.hpp"

namespace cofferdam {
namespace {

using protocol::cell_message;

std::optional<mime_bundle> decode_record(std::string_view bytes) {
    constexpr std::uint64_t max_strings = 2UL * 64;
    std::uint64_t count = 0;
    if (!protocol::take(bytes, count) || count == 0 || count % 2 != 0 || count > max_strings) {
        return std::nullopt;
    }
    mime_bundle record;
    for (; count > 0; count -= 2) {
        std::string key;
        std::string value;
        if (!protocol::take(bytes, key) || !protocol::take(bytes, value)) {
            return std::nullopt;
        }
        record[as_utf8(std::move(key))] = as_utf8(std::move(value));
    }
    return bytes.empty() ? std::optional{std::move(record)} : std::nullopt;
}

} // namespace

bool cell_outputs::add(std::string_view message) {
    if (message.empty() || message.size() > room_) {
        return false;
    }
    room_ -= message.size();
    if (const auto kind = static_cast<cell_message>(message.front()); kind != cell_message::more) {
        end_record();
        kind_ = kind;
        was_cut_ = was_cut_ || kind == cell_message::cut;
    }
    record_ += message.substr(1);
    return true;
}

void cell_outputs::end_record() {
    auto record = decode_record(std::exchange(record_, {}));
    if (record && kind_ == cell_message::exception) {
        exception_ = {std::move((*record)["name"]), std::move((*record)["value"]), std::move((*record)["traceback"])};
    } else if (record && kind_ == cell_message::output && outputs_.size() < protocol::max_cell_outputs) {
        outputs_.push_back(*std::move(record));
    } else if (kind_ == cell_message::output) {
        was_cut_ = true;
    }
}

void cell_outputs::finish(result& outcome) {
    end_record();
    outcome.outputs = std::move(outputs_);
    outcome.exception = std::move(exception_);
    if (was_cut_) {
        add_warning(outcome, warning_code::outputs_cut,
                    "some of what the cell has shown was cut or left out: a text may have output_limit bytes, and all "
                    "outputs display_limit bytes, and there may be 1000");
    }
}

} // namespace cofferdam
