#include "filetree/tree_packer.hpp"
#include "filetree/tree_unpacker.hpp"
#include "posix/files.hpp"
#include "testing/trees.hpp"
#include "testing/wire.hpp"

#include <sys/stat.h>

using namespace cofferdam;
using namespace testing;
using filetree::tree_unpacker;

namespace {

std::string file(const std::string& name) {
    return tree_record(name, S_IFREG | 06777U, "written");
}

void transfer(filetree::tree_packer& packer, tree_unpacker& unpacker) {
    while (!packer.done()) {
        REQUIRE(unpacker.feed(packer.next(100)));
        REQUIRE(packer.error_message() == "");
    }
    CHECK(unpacker.done());
}

} // namespace

TEST_CASE("a tree survives a split at every byte, and gets no set-id bit") {
    const folder target;
    const auto stream = tree_record("d", S_IFDIR) + file("f") + tree_record("", 0) + tree_record("l", S_IFLNK, "d") +
                        tree_record("", 0);
    tree_unpacker tree{target.path()};
    for (const char byte : stream) {
        CHECK_FALSE(tree.done());
        REQUIRE(tree.feed({&byte, 1}));
    }
    CHECK(tree.done());
    CHECK((read_tree(target.path()) == tree_contents{{"d", "folder"}, {"d/f", "executable written"}, {"l", "link d"}}));
    output_of("test ! -u " + target / "d/f");
}

TEST_CASE("no stream writes outside its folder") {
    const folder outside;
    outside.write("canary", "whole");
    access_watcher watcher{outside.path()};
    const auto end = tree_record("", 0);
    const auto link_out = tree_record("l", S_IFLNK, outside.path());
    const std::vector<std::string> parts{file("../escape"),
                                         file(outside / "canary"),
                                         file(std::string{"..\0", 3}),
                                         tree_record("..", S_IFDIR) + file("escape"),
                                         link_out + tree_record("l", S_IFDIR) + file("canary"),
                                         link_out + file("l/canary"),
                                         end + end + file("escape"),
                                         std::string(8, '\xff'),
                                         tree_record("l", S_IFLNK, outside / "canary") + file("l"),
                                         tree_record("there", S_IFDIR) + file("canary"),
                                         file("hard"),
                                         tree_record("device", S_IFBLK | 0666U)};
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
    CHECK(watcher.touched() == "");
}

TEST_CASE("bytes, entries and depth are bounded, and a file that is cut off does not appear") {
    const folder target;
    std::string deep;
    for (int level = 0; level < 200; ++level) {
        deep += tree_record("d", S_IFDIR);
    }
    CHECK_FALSE(tree_unpacker{target / "deep"}.feed(deep));
    CHECK_FALSE(tree_unpacker{target / "bytes", 13}.feed(file("a") + file("b")));
    CHECK_FALSE(tree_unpacker{target / "entries", 100, 1}.feed(file("a") + file("b")));
    CHECK(tree_unpacker{target / "cut"}.feed(file("a").substr(0, file("a").size() - 1)));
    CHECK(std::filesystem::is_empty(target / "cut"));
}

TEST_CASE("a packed tree or file unpacks to the same") {
    const folder source;
    output_of("cd " + source.path() + "; mkdir -p a/b c; seq 9999 >a/b/f; touch a/g h; ln -s a l; mkfifo a/p");
    const folder target;
    filetree::tree_packer packer{source.path()};
    tree_unpacker unpacker{target / "tree"};
    transfer(packer, unpacker);
    CHECK((read_tree(target / "tree") == read_tree(source.path())));
    CHECK(join(packer.skipped()) == "a/p");
    CHECK(join(unpacker.skipped()) == "a/p");

    filetree::tree_packer file_packer{source / "a/b/f"};
    tree_unpacker file_unpacker{target / "file"};
    transfer(file_packer, file_unpacker);
    CHECK(target.read("file/f") == source.read("a/b/f"));
}

TEST_CASE("a stream of changes deletes only what the sender knew") {
    const folder source;
    const folder target;
    output_of("cd " + source.path() + "; mkdir top; echo 1 >top/replaced; touch unchanged");
    output_of("cd " + target.path() + "; mkdir -p top/{gone,shared,replaced}/d; touch top/{gone,shared,replaced}/d/f" +
              " top/shared/d/unknown top/unknown");
    const auto source_root = open_file(source.path(), O_RDONLY);
    const auto target_root = open_file(target.path(), O_RDONLY);
    filetree::tree_packer packer{source.path(), source_root, {"top/gone", "top/shared", "top/replaced", "top/unknown"}};
    tree_unpacker unpacker{target.path(), target_root, 100, 100};
    unpacker.protect_unknown(
        [](const std::string& path, const auto&) { return path.starts_with("top/") && !path.ends_with("unknown"); },
        "tag");
    transfer(packer, unpacker);
    const tree_contents expected{{"top", "folder"},          {"top/replaced", "file 1\n"},
                                 {"top/unknown", "file "},   {"top/shared", "folder"},
                                 {"top/shared/d", "folder"}, {"top/shared/d/unknown", "file "}};
    CHECK((read_tree(target.path()) == expected));
    CHECK((unpacker.not_applied() == std::map<std::string, int>{{"top/shared", 0}, {"top/unknown", 0}}));
}
