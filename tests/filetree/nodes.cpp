#include "filetree/node_reader.hpp"
#include "filetree/node_stream.hpp"
#include "filetree/node_writer.hpp"
#include "posix/files.hpp"
#include "testing/trees.hpp"

using namespace testing;
using namespace cofferdam;
using namespace cofferdam::filetree;

namespace {

std::string encode_folder(const std::string& source) {
    const folder work;
    const auto file = open_file(work / "stream", O_WRONLY | O_CREAT);
    node_encoder encoder{file.get()};
    REQUIRE(encoder.begin_tree("/root"));
    REQUIRE_FALSE(node_reader{}.read(open_file(source, O_RDONLY), encoder).has_value());
    REQUIRE(encoder.finish());
    return work.read("stream");
}

/// Returns the error, or 0.
int decode_into(const folder& target, const std::string& stream) {
    const folder work;
    node_writer writer{open_file(target.path(), O_RDONLY), node_writer::if_denied::ignore};
    auto failure = decode_nodes(open_file(work.write("stream", stream), O_RDONLY).get(),
                                [&](const std::string& /*root*/) { return &writer; });
    failure = failure ? failure : writer.finish();
    return failure ? failure->error : 0;
}

} // namespace

TEST_CASE("a random tree arrives as it is, and nothing that its links lead to is touched") {
    const folder source;
    const folder outside;
    access_watcher watcher{outside.path()};
    std::mt19937 random{1}; // NOLINT(bugprone-random-generator-seed): a failure must be repeatable.
    for (int round = 0; round < 30; ++round) {
        edit_at_random(source.path(), random, outside.path());
        const folder target;
        CHECK(decode_into(target, encode_folder(source.path())) == 0);
        CHECK((read_tree(target.path()) == read_tree(source.path())));
    }
    CHECK(watcher.touched() == "");
}

TEST_CASE("a stream that is cut off anywhere is refused") {
    const folder source;
    source.write("file", "content");
    const auto stream = encode_folder(source.path());
    for (std::size_t size = 0; size < stream.size(); ++size) {
        CHECK(decode_into(folder{}, stream.substr(0, size)) == EPROTO);
    }
}

TEST_CASE("a stream of version 1, as snapshots store it, is read") {
    const auto stream =
        output_of("base64 -d <<<"
                  "Y29mZmVyZGFtIG5vZGVzIDEKEwAAAAAAAAABAAAAAAAAAC9ob21lL2FnZW50WAAAAAAAAAACAAAAAAAAAAAAAAAAAAAA7UEA"
                  "AAAAAADoAwAAAAAAAOgDAAAAAAAAAAAAAAAAAACC8TprAAAAAMHJyyYAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAYgAA"
                  "AAAAAAACAAAAAAAAAAQAAAAAAAAAbGlua/+hAAAAAAAA6AMAAAAAAADoAwAAAAAAAAAAAAAAAAAAgvE6awAAAADBycsmAAAA"
                  "AAAAAAAAAAAABgAAAAAAAABhL2ZpbGUAAAAAAAAAAFwAAAAAAAAAAgAAAAAAAAAEAAAAAAAAAHNhbWWggQAAAAAAAOgDAAAA"
                  "AAAA6AMAAAAAAAAFAAAAAAAAAADKmjsAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAVAAAAAAAAAAMAAAAA"
                  "AAAAAAAAAAAAAAB0ZXh0ClkAAAAAAAAAAgAAAAAAAAABAAAAAAAAAGHtQQAAAAAAAOgDAAAAAAAA6AMAAAAAAAAAAAAAAAAA"
                  "AILxOmsAAAAAwcCOJgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABiAAAAAAAAAAIAAAAAAAAABgAAAAAAAABhL2ZpbGWg"
                  "gQAAAAAAAOgDAAAAAAAA6AMAAAAAAAAFAAAAAAAAAADKmjsAAAAAAAAAAAAAAAABAAAAAAAAAAQAAAAAAAAAc2FtZQAAAAAA"
                  "AAAAGgAAAAAAAAABAAAAAAAAAC9ob21lL2FnZW50Ly5jYWNoZVgAAAAAAAAAAgAAAAAAAAAAAAAAAAAAAO1BAAAAAAAA6AMA"
                  "AAAAAADoAwAAAAAAAAAAAAAAAAAAgvE6awAAAADAnJolAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgAAAAAAAAAAAAA"
                  "AAAAAAA=");
    const folder target;
    CHECK(decode_into(target, stream) == 0);
    CHECK(output_of("cd " + target.path() + "; stat -c '%N %a %h %Y' a/file same; readlink link; cat same") ==
          "'a/file' 640 2 1000000000\n'same' 640 2 1000000000\na/file\ntext\n");
}
