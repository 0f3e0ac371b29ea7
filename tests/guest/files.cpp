// The parts of the guest that are safe outside a container.

#include "filetree/folder.hpp"
#include "guest/environment/mounts.hpp"
#include "guest/files/line_ends.hpp"
#include "guest/posix.hpp"
#include "testing/shell.hpp"

TEST_CASE("emptying a folder follows no link, and copes with depth and modes") {
    const testing::folder outside;
    const testing::folder root;
    outside.write("precious", "kept");
    testing::output_of("cd " + root.path() + "; ln -s " + outside.path() + R"( link; mkdir -p locked/inner
        touch locked/inner/file; chmod 0 locked/inner locked; mkfifo fifo
        for _ in {1..12}; do chain=$(printf 'd/%.0s' {1..500}); mkdir -p "$chain" && cd -P "$chain" || exit; done)");
    CHECK(cofferdam::empty_folder(cofferdam::guest::open_for_reading(root.path()), {}));
    CHECK(std::filesystem::is_empty(root.path()));
    CHECK(outside.read("precious") == "kept");
}

TEST_CASE("writable mounts that nobody asked for are found") {
    constexpr std::string_view mountinfo = "1 0 0:1 / / ro - overlay overlay ro\n"
                                           "2 1 0:2 / /dev/shm rw - tmpfs shm rw\n"
                                           "3 1 0:3 / /tmp rw,nosuid - tmpfs tmpfs rw\n"
                                           "4 1 0:4 / /my\\040data rw - ext4 sda rw\n"
                                           "5 1 0:4 / /proj ro - ext4 sda rw\n"
                                           "6 5 0:5 / /proj/below rw - ext4 sdb rw\n"
                                           "7 1 0:4 / /devices rw - ext4 sda rw\n";
    cofferdam::protocol::setup setup;
    setup.workspace = "/proj";
    setup.scratch = {"/tmp"};
    setup.expect_read_only_root = true;
    using cofferdam::guest::stray_mounts;
    using paths = std::vector<std::string>;
    CHECK((stray_mounts(mountinfo, setup) == paths{"/devices", "/my data"}));
    setup.workspace_writable = false;
    CHECK((stray_mounts(mountinfo, setup) == paths{"/devices", "/my data", "/proj/below"}));
    setup.expect_read_only_root = false;
    CHECK((stray_mounts(mountinfo, setup) == paths{"/proj/below"}));
}

TEST_CASE("an edit takes the line ends of the place that it names") {
    const auto adopted = [](std::string_view content, std::string old_text, std::string new_text) {
        cofferdam::guest::files::adopt_line_ends(content, old_text, new_text);
        return old_text + '|' + new_text;
    };
    CHECK(adopted("a\r\nb", "a\nb", "c\nd") == "a\r\nb|c\r\nd");
    CHECK(adopted("a\r\nb", "\nb", "\nc") == "\r\nb|\r\nc");
    CHECK(adopted("a\r\nb", "b", "b\nc") == "b|b\r\nc");
    CHECK(adopted("a\r\nb", "a\r\n", "c\n") == "a\r\n|c\r\n");
    CHECK(adopted("a\r\nb", "\r\n", "\n") == "\r\n|\n");
    CHECK(adopted("a\r\nb\n", "b", "b\nc") == "b|b\nc");
    CHECK(adopted("a\r\na\n", "a\n", "c\n") == "a\n|c\n");
}
