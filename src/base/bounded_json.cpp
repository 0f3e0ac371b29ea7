#include "base/bounded_json.hpp"

#include "base/encoding.hpp"
#include "base/large_buffer.hpp"
#include "base/text.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/value_stack.hpp>

#include <algorithm>
#include <set>
#include <span>
#include <stdexcept>

namespace cofferdam {
namespace {

namespace json = boost::json;
using boost::system::error_code;
using json::string_view;

/// More arguments or variables than this would not fit the kernel's limit.
constexpr std::size_t max_values = 256UL * 1024;

/// A handler for `json::basic_parser`.
class builder {
public:
    static constexpr std::size_t max_object_size = max_values;
    static constexpr std::size_t max_array_size = max_values;
    static constexpr std::size_t max_key_size = json::string::max_size();
    static constexpr std::size_t max_string_size = json::string::max_size();

    /// A string with escapes is put together in `room`, or in a buffer that grows by copying if that is too small.
    builder(json_style style, std::span<unsigned char> room)
        : stops_at_repeated_key_(style == json_style::handwritten), stack_({}, room.data(), room.size()) {}

    bool on_document_begin(error_code&) {
        return apply([&] { stack_.reset(); });
    }
    static bool on_document_end(error_code&) { return true; }
    bool on_array_begin(error_code&) { return ++depth_ > 0; }
    bool on_object_begin(error_code&) {
        keys_.emplace_back();
        return ++depth_ > 0;
    }
    bool on_array_end(std::size_t size, error_code&) {
        return apply([&] { --depth_, stack_.push_array(size); });
    }
    bool on_object_end(std::size_t size, error_code&) {
        return apply([&] { --depth_, keys_.pop_back(), stack_.push_object(size); });
    }
    bool on_string(string_view end, std::size_t, error_code&) {
        return apply([&] { stack_.push_string(end); });
    }
    bool on_int64(std::int64_t number, string_view, error_code&) {
        return apply([&] { stack_.push_int64(number); });
    }
    bool on_uint64(std::uint64_t number, string_view, error_code&) {
        return apply([&] { stack_.push_uint64(number); });
    }
    bool on_bool(bool flag, error_code&) {
        return apply([&] { stack_.push_bool(flag); });
    }
    bool on_null(error_code&) {
        return apply([&] { stack_.push_null(); });
    }
    static bool on_number_part(string_view, error_code&) { return true; }
    static bool on_comment_part(string_view, error_code&) { return true; }
    static bool on_comment(string_view, error_code&) { return true; }

    bool on_string_part(string_view part, std::size_t, error_code&) {
        stack_.push_chars(part);
        return true;
    }

    bool on_key_part(string_view part, std::size_t, error_code&) {
        key_.append(part.data(), part.size());
        return true;
    }

    bool on_key(string_view end, std::size_t, error_code& error) {
        key_.append(end.data(), end.size());
        if (!keys_.back().insert(key_).second && ambiguity.empty()) {
            ambiguity = "the key " + quote(key_.substr(0, 200)) + " is given twice";
            if (stops_at_repeated_key_) {
                error = json::error::syntax;
                return false;
            }
        }
        at_id_ = key_ == "id";
        stack_.push_key(std::exchange(key_, {}));
        return true;
    }

    // The parser has the whole text, so a number inside an object comes in one piece.
    bool on_double(double number, string_view as_written, error_code&) {
        if (depth_ == 1 && at_id_) {
            written_id_ = as_written;
        }
        return apply([&] { stack_.push_double(number); });
    }

    parsed_json release() { return {stack_.release(), std::move(written_id_), std::move(ambiguity)}; }

    std::string ambiguity;

private:
    template <class Step>
    bool apply(Step step) {
        if (++values_ > max_values) {
            throw std::invalid_argument{"the JSON has over " + std::to_string(max_values) + " values"};
        }
        step();
        return true;
    }

    bool stops_at_repeated_key_;
    std::vector<std::set<std::string>> keys_; ///< Of each open object.
    json::value_stack stack_;
    std::size_t values_ = 0;
    int depth_ = 0;
    std::string key_;
    bool at_id_ = false;
    std::string written_id_;
};

/// Of the byte that follows `before`.
std::string position(std::string_view before, json_style style) {
    const auto column = before.size() - (before.rfind('\n') + 1) + 1;
    const auto line = std::ranges::count(before, '\n') + 1;
    return (style == json_style::handwritten || line > 1 ? "line " + std::to_string(line) + ", " : "") + "column " +
           std::to_string(column) + ": ";
}

} // namespace

parsed_json parse_bounded_json(std::string_view text, std::size_t max_depth, json_style style) {
    text = without_byte_order_mark(text);
    json::parse_options rules;
    rules.max_depth = max_depth;
    rules.allow_comments = rules.allow_trailing_commas = style == json_style::handwritten;
    const std::size_t room_size = text.size() + 1024;
    const auto room = std::make_unique_for_overwrite<unsigned char[]>(room_size);
    prefer_huge_pages(room.get(), room_size);
    json::basic_parser<builder> parser{rules, style, std::span{room.get(), room_size}};
    error_code error;
    const auto taken = parser.write_some(false, text.data(), text.size(), error);
    if (!error && taken == text.size()) {
        return parser.handler().release();
    }
    const auto place = position(text.substr(0, taken), style);
    if (error == json::error::too_deep) {
        throw std::invalid_argument{place + "the JSON is nested deeper than the limit of " + std::to_string(max_depth)};
    }
    if (style == json_style::handwritten && !parser.handler().ambiguity.empty()) {
        throw std::invalid_argument{place + parser.handler().ambiguity};
    }
    const bool is_utf8 = !repair_utf8(text) && text.find('\0') == std::string_view::npos;
    const auto problem = error ? error.message() : "more follows the value";
    throw std::invalid_argument{place + "not valid JSON: " + (is_utf8 ? problem : "the text is not UTF-8")};
}

} // namespace cofferdam
