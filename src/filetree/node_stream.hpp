#pragma once

// Nodes as bytes. A stream is `node_stream_header` and then records, each encoded as one string: its kind, and then a
// root's path, a node's fields, or the offset and the bytes of some content. An end record ends the stream.
//
// A snapshot stores its home folder in this format, so a change needs a new header.

#include "filetree/node.hpp"

#include <functional>
#include <optional>

namespace cofferdam::filetree {

inline constexpr std::string_view node_stream_header = "cofferdam nodes 1\n";

/// Writes a stream to a descriptor, which may block.
class node_encoder final : public node_sink {
public:
    explicit node_encoder(int fd) : fd_(fd) {}

    /// Begins a tree, which the receiver is to put at `root`.
    bool begin_tree(const std::string& root);
    bool add(node entry) override;
    bool write(std::uint64_t offset, std::string_view bytes) override;
    bool finish();

private:
    bool append(const std::string& record, std::string_view rest = {});

    int fd_;
    std::string pending_{node_stream_header};
};

/// Returns the sink for the tree at a root, which must be valid until the next call. Returns null, with errno set, on
/// failure.
using node_sink_source = std::function<node_sink*(const std::string& root)>;

/// Reads a whole stream from `fd`. Returns the failure, if there is one, which is EPROTO for a malformed stream.
std::optional<node_failure> decode_nodes(int fd, const node_sink_source& sink_for);

} // namespace cofferdam::filetree
