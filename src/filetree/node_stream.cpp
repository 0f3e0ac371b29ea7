#include "filetree/node_stream.hpp"

#include "protocol/codec.hpp"

namespace cofferdam::filetree {
namespace {

enum class record_kind : std::uint8_t { end, root, node, content };

constexpr std::size_t content_per_record = 256UL << 10U;
/// A node can be this large only through its attributes.
constexpr std::uint64_t max_node_record = 4UL << 20U;

std::string begin_record(record_kind kind) {
    std::string record;
    protocol::put(record, static_cast<std::uint8_t>(kind));
    return record;
}

/// Reads a descriptor in large parts, and gives it out in small ones.
class buffered_input {
public:
    explicit buffered_input(int fd) : fd_(fd) {}

    /// Returns the next `size` bytes, which are valid until the next call, or fewer at the end.
    std::string_view take(std::size_t size) {
        if (end_ - start_ < size) {
            std::copy(bytes_.data() + start_, bytes_.data() + end_, bytes_.data());
            end_ -= std::exchange(start_, 0);
            bytes_.resize(std::max({bytes_.size(), size, content_per_record / 4}));
        }
        for (ssize_t count = 1; count > 0 && end_ - start_ < size;) {
            count = ::read(fd_, bytes_.data() + end_, bytes_.size() - end_);
            end_ += count > 0 ? static_cast<std::size_t>(count) : 0;
        }
        const std::string_view taken{bytes_.data() + start_, std::min(size, end_ - start_)};
        start_ += taken.size();
        return taken;
    }

    /// Returns the next record, or an empty view if there is no whole one.
    std::string_view take_record() {
        auto prefix = take(sizeof(std::uint64_t));
        std::uint64_t size = 0;
        const auto record = protocol::take(prefix, size) && size <= max_node_record ? take(size) : std::string_view{};
        return record.size() == size ? record : std::string_view{};
    }

private:
    int fd_;
    std::string bytes_;
    std::size_t start_ = 0;
    std::size_t end_ = 0;
};

} // namespace

bool node_encoder::append(const std::string& record, std::string_view rest) {
    protocol::put(pending_, record.size() + rest.size());
    pending_.append(record).append(rest);
    if (pending_.size() < content_per_record) {
        return true;
    }
    const bool written = write_all(fd_, pending_);
    pending_.clear();
    return written;
}

bool node_encoder::begin_tree(const std::string& root) {
    return append(begin_record(record_kind::root), root);
}

bool node_encoder::add(node entry) {
    auto record = begin_record(record_kind::node);
    protocol::put_all(record, entry.fields());
    errno = E2BIG;
    return record.size() <= max_node_record && append(record);
}

bool node_encoder::write(std::uint64_t offset, std::string_view bytes) {
    for (std::size_t done = 0; done < bytes.size(); done += content_per_record) {
        auto record = begin_record(record_kind::content);
        protocol::put(record, offset + done);
        if (!append(record, bytes.substr(done, content_per_record))) {
            return false;
        }
    }
    return true;
}

bool node_encoder::finish() {
    return append(begin_record(record_kind::end)) && write_all(fd_, pending_);
}

std::optional<node_failure> decode_nodes(int fd, const node_sink_source& sink_for) {
    buffered_input input{fd};
    std::string root;
    std::string path;
    node_sink* sink = nullptr;
    for (bool valid = input.take(node_stream_header.size()) == node_stream_header; valid;) {
        auto record = input.take_record();
        std::uint8_t number = UINT8_MAX;
        protocol::take(record, number);
        const auto kind = static_cast<record_kind>(number);
        if (kind == record_kind::end) {
            return std::nullopt;
        }
        bool applied = true;
        node entry;
        if (std::uint64_t offset = 0;
            kind == record_kind::content && sink != nullptr && protocol::take(record, offset)) {
            applied = sink->write(offset, record);
        } else if (kind == record_kind::node && sink != nullptr && protocol::take_all(record, entry.fields())) {
            path = root + '/' + entry.path;
            applied = sink->add(std::move(entry));
        } else if (kind == record_kind::root) {
            path = root = record;
            sink = sink_for(root);
            applied = sink != nullptr;
        } else {
            valid = false;
        }
        if (!applied) {
            return node_failure{std::move(path)};
        }
    }
    return node_failure{std::move(path), EPROTO};
}

} // namespace cofferdam::filetree
