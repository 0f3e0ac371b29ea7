#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace cofferdam::rpc {

/// An outgoing JSON value whose bulk data has not been encoded yet. So that data is never copied on the event loop.
struct message {
    using files = std::map<std::string, std::string>;

    /// A member that is still to be inserted, after another member of the same object.
    struct data_member {
        std::size_t offset; ///< Its place in `json`.
        std::string_view name;
        std::variant<std::string, files> content;
        /// In a line, it is `NAME` as text, with `NAME_base64` for what is not UTF-8. Otherwise it is only the latter.
        bool as_text = true;
    };

    message(std::string text = {}, std::vector<data_member> members = {})
        : json(std::move(text)), data(std::move(members)) {}
    message(const char* text) : json(text) {}

    void append(message next);
    /// The size of the JSON and the data.
    [[nodiscard]] std::size_t size() const;

    std::string json; ///< It has no line break.
    std::vector<data_member> data;
    bool in_parts = false; ///< Whether its receiver takes the data as raw parts. See transfer.hpp.
};

/// Takes each outgoing message.
using message_sink = std::function<void(message)>;
using byte_sink = std::function<void(std::string_view)>;

/// Writes the message as JSON, in pieces of bounded size.
void write_json(const message& whole, const byte_sink& write);
std::string to_json(const message& whole);

/// Returns the JSON, and then the parts that its members `NAME_part` refer to.
std::vector<std::string> to_parts(message whole);

} // namespace cofferdam::rpc
