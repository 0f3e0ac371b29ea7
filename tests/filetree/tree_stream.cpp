#include "filetree/tree_stream.hpp"

#include "testing/trees.hpp"
#include "testing/wire.hpp"

#include <sys/stat.h>

using namespace cofferdam;
using namespace testing;
using filetree::tree_unpacker;

namespace {

std::string file(const std::string& name) {
    return record(name, S_IFREG | 06777U, "written");
}

} // namespace

TEST_CASE("a tree survives a split at every byte, and gets no set-id bit") {
    const folder target;
    const auto stream = record("d", S_IFDIR) + file("f") + record("", 0) + record("l", S_IFLNK, "d") + record("", 0);
    tree_unpacker tree{target.path()};
    for (const char byte : stream) {
        CHECK_FALSE(tree.done());
        REQUIRE(tree.feed({&byte, 1}));
    }
    CHECK(tree.done());
    CHECK((picture_of(target.path()) == picture{{"d", "folder"}, {"d/f", "executable written"}, {"l", "link d"}}));
    output_of("test ! -u " + target / "d/f");
}

TEST_CASE("no stream writes outside its folder") {
    const folder outside;
    outside.write("canary", "whole");
    tripwire wire{outside.path()};
    const auto end = record("", 0);
    const auto link_out = record("l", S_IFLNK, outside.path());
    const std::vector<std::string> parts{file("../escape"),
                                         file(outside / "canary"),
                                         file(std::string{"..\0", 3}),
                                         record("..", S_IFDIR) + file("escape"),
                                         link_out + record("l", S_IFDIR) + file("canary"),
                                         link_out + file("l/canary"),
                                         end + end + file("escape"),
                                         std::string(8, '\xff'),
                                         record("l", S_IFLNK, outside / "canary") + file("l"),
                                         record("there", S_IFDIR) + file("canary"),
                                         file("hard"),
                                         record("device", S_IFBLK | 0666U)};
    for (const auto& first : parts) {
        for (const auto& second : parts) {
            const folder base;
            const auto target = base / "target";
            std::filesystem::create_directory(target);
            std::filesystem::create_symlink(outside.path(), target + "/there");
            std::filesystem::create_hard_link(base.write("linked", "whole"), target + "/hard");
            tree_unpacker{target}.feed(first + second + end);
            REQUIRE(base.read("linked") == "whole");
            REQUIRE(std::distance(std::filesystem::directory_iterator{base.path()}, {}) == 2);
            REQUIRE_FALSE(std::filesystem::exists(target + "/device"));
        }
    }
    CHECK(wire.touched() == "");
}

TEST_CASE("bytes, entries and depth are bounded, and a file that is cut off does not appear") {
    const folder target;
    std::string deep;
    for (int level = 0; level < 200; ++level) {
        deep += record("d", S_IFDIR);
    }
    CHECK_FALSE(tree_unpacker{target / "deep"}.feed(deep));
    CHECK_FALSE(tree_unpacker{target / "bytes", 13}.feed(file("a") + file("b")));
    CHECK_FALSE(tree_unpacker{target / "entries", 100, 1}.feed(file("a") + file("b")));
    CHECK(tree_unpacker{target / "cut"}.feed(file("a").substr(0, file("a").size() - 1)));
    CHECK(std::filesystem::is_empty(target / "cut"));
}
