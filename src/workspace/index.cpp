#include "workspace/index.hpp"

#include "base/text.hpp"
#include "posix/files.hpp"
#include "protocol/codec.hpp"

#include <boost/crc.hpp>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

constexpr std::string_view index_magic = "cofferdam index 2\n";
/// A record of format 1 lacks the mode and the time. Such a file is rewritten when it is first saved.
constexpr std::string_view index_magic_1 = "cofferdam index 1\n";
constexpr std::string_view index_magic_prefix = "cofferdam index ";
/// Takes the place of the entry's kind in the record of a path that was erased.
constexpr std::uint8_t erased_kind = 0xff;

std::uint32_t batch_checksum(std::string_view bytes) {
    boost::crc_32_type sum;
    sum.process_bytes(bytes.data(), bytes.size());
    return sum.checksum();
}

template <class Record>
auto saved_record_fields(Record& value) {
    return std::tuple_cat(std::tie(value.entry.size, value.entry.content), saved_stamp_fields(value.stamp));
}

template <class Number>
void put_optional(std::string& batch, const std::optional<Number>& number) {
    protocol::put(batch, number.has_value());
    protocol::put(batch, number.value_or(0));
}

template <class Number>
bool take_optional(std::string_view& batch, std::optional<Number>& number) {
    bool present = false;
    std::uint64_t bits = 0;
    const bool complete = protocol::take(batch, present) && protocol::take(batch, bits);
    number = present ? std::optional{static_cast<Number>(bits)} : std::nullopt;
    return complete;
}

bool take_record(std::string_view& batch, record& value, bool is_format_1) {
    return protocol::take_all(batch, saved_record_fields(value)) &&
           (is_format_1 || (take_optional(batch, value.entry.mode) && take_optional(batch, value.entry.modified_ns)));
}

void append_index_record(std::string& batch, const std::string& path, const record* value) {
    protocol::put(batch, path);
    protocol::put(batch, value != nullptr ? static_cast<std::uint8_t>(value->entry.type) : erased_kind);
    if (value != nullptr) {
        protocol::put_all(batch, saved_record_fields(*value));
        put_optional(batch, value->entry.mode);
        put_optional(batch, value->entry.modified_ns);
    }
}

} // namespace

void index::clear() {
    *this = index{path_};
}

void index::put(const std::string& path, record value) {
    records_.insert_or_assign(path, std::move(value));
    unsaved_paths_.push_back(path);
}

void index::erase(const std::string& path) {
    unsaved_paths_.push_back(path);
    records_.erase(path);
}

bool index::apply_batch(std::string_view batch, bool is_format_1) {
    if (!protocol::take_all(batch, header.fields())) {
        return false;
    }
    for (++logged_items_; !batch.empty(); ++logged_items_) {
        std::string path;
        std::uint8_t kind = 0;
        record value;
        if (!protocol::take(batch, path) || !protocol::take(batch, kind) ||
            (kind != erased_kind && !take_record(batch, value, is_format_1))) {
            return false;
        }
        if (kind == erased_kind) {
            records_.erase(path);
        } else {
            value.entry.type = static_cast<store::kind>(kind);
            records_.insert_or_assign(std::move(path), std::move(value));
        }
    }
    return true;
}

void index::refresh() {
    const descriptor file{::open(path_.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!file && errno != ENOENT) {
        throw_errno("open", path_);
    }
    const auto file_stamp = stamp_of(file);
    if (file && file_stamp == file_stamp_) {
        return;
    }
    clear();
    const auto content = file ? read_rest(file, path_) : "";
    const bool is_format_1 = content.starts_with(index_magic_1);
    if (!content.starts_with(index_magic) && !is_format_1) {
        if (content.starts_with(index_magic_prefix) && content.find('\n') != std::string::npos) {
            throw std::runtime_error{quote(path_) + " has a later format than this release knows"};
        }
        return;
    }
    for (auto rest = std::string_view{content}.substr(index_magic.size()); !rest.empty();) {
        std::string batch;
        std::uint32_t sum = 0;
        if (!protocol::take(rest, batch) || !protocol::take(rest, sum) || sum != batch_checksum(batch)) {
            return;
        }
        if (!apply_batch(batch, is_format_1)) {
            clear();
            return;
        }
    }
    file_stamp_ = is_format_1 ? change_stamp{} : file_stamp;
}

void index::save() {
    const bool rewrite =
        file_stamp_ == change_stamp{} || logged_items_ + unsaved_paths_.size() > (2 * records_.size()) + 1000;
    std::string batch;
    protocol::put_all(batch, header.fields());
    if (rewrite) {
        for (const auto& [path, value] : records_) {
            append_index_record(batch, path, &value);
        }
    } else {
        for (const auto& path : unsaved_paths_) {
            const auto found = records_.find(path);
            append_index_record(batch, path, found != records_.end() ? &found->second : nullptr);
        }
    }
    std::string bytes{rewrite ? index_magic : ""};
    protocol::put(bytes, batch);
    protocol::put(bytes, batch_checksum(batch));

    file_stamp_ = {};
    const auto output_path = rewrite ? path_ + ".new" : path_;
    const auto file = open_file(output_path, O_WRONLY | (rewrite ? O_CREAT | O_TRUNC : O_APPEND));
    write_whole(file, bytes, output_path);
    if (rewrite && ::rename(output_path.c_str(), path_.c_str()) != 0) {
        throw_errno("replace", path_);
    }
    file_stamp_ = stamp_of(file);
    logged_items_ = 1 + (rewrite ? records_.size() : logged_items_ + unsaved_paths_.size());
    unsaved_paths_ = {};
}

} // namespace cofferdam::workspace
