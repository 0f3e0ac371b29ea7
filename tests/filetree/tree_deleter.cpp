#include "filetree/tree_deleter.hpp"

#include "base/scope_exit.hpp"
#include "posix/files.hpp"
#include "testing/trees.hpp"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

using namespace cofferdam;
using namespace testing;
using filetree::remove_tree;

namespace {

/// Runs `script` in `base`, and returns that folder.
descriptor fill_folder(const folder& base, const std::string& script) {
    output_of("set -e; cd " + base.path() + "; " + script);
    return open_file(base.path(), O_RDONLY | O_DIRECTORY);
}

} // namespace

TEST_CASE("a deletion follows no link, and accepts a missing entry") {
    const folder outside;
    const folder base;
    outside.write("canary", "whole");
    const auto root = fill_folder(base, "mkdir d; mkfifo d/p; touch other; ln -s " + outside.path() + " l; cp -P l d");
    access_watcher watcher{outside.path()};
    CHECK_FALSE(remove_tree(root.get(), "l"));
    CHECK_FALSE(remove_tree(AT_FDCWD, base / "d"));
    CHECK_FALSE(remove_tree(root.get(), "missing"));
    CHECK(watcher.touched() == "");
    CHECK((read_tree(base.path()) == tree_contents{{"other", "file "}}));
}

TEST_CASE("a user who is not root deletes any depth and any mode with four descriptors") {
    const folder base;
    const auto root = fill_folder(base, R"sh(mkdir -p d/a/b/c/e d/wide/{1..300}; touch d/a/b/c/e/f d/wide/{1..300}/f
        (cd d; for _ in {1..6}; do chain=$(printf 'd/%.0s' {1..500}); mkdir -p $chain; cd -P $chain; done)
        ((EUID)) || chown -R 1000 d
        chmod 0 d/a/b/c/e; chmod 100 d/a/b/c; chmod 400 d/a/b; chmod 500 d/a; chmod 0 d)sh");
    std::optional<filetree::deletion_failure> remaining;
    {
        rlimit original{};
        REQUIRE(::getrlimit(RLIMIT_NOFILE, &original) == 0);
        const auto original_user = static_cast<uid_t>(::setfsuid(1000));
        const scope_exit restore{[&] {
            ::setrlimit(RLIMIT_NOFILE, &original);
            ::setfsuid(original_user);
        }};
        rlimit lowered = original;
        {
            std::array<descriptor, 4> free_slots;
            for (auto& slot : free_slots) {
                slot = descriptor{::dup(root.get())};
            }
            lowered.rlim_cur = static_cast<rlim_t>(free_slots.back().get()) + 1;
        }
        REQUIRE(::setrlimit(RLIMIT_NOFILE, &lowered) == 0);
        remaining = remove_tree(root.get(), "d");
    }
    CHECK_FALSE(remaining);
    CHECK(std::filesystem::is_empty(base.path()));
}

TEST_CASE("what the filter rejects remains with the folders above it, and the rest is deleted") {
    const folder base;
    const auto root = fill_folder(base, "mkdir -p d/{a,b,keep}; touch d/{a,b,keep}/f d/a/keep d/f");
    const auto remaining =
        remove_tree(root.get(), "d", [](const auto& walker, const auto&) { return walker.name() != "keep"; });
    REQUIRE(remaining);
    CHECK(remaining->path == "d/keep");
    CHECK(remaining->error == 0);
    const tree_contents expected{
        {"d", "folder"}, {"d/a", "folder"}, {"d/a/keep", "file "}, {"d/keep", "folder"}, {"d/keep/f", "file "}};
    CHECK((read_tree(base.path()) == expected));
}

TEST_CASE("emptying a folder keeps an entry only if both its name and its inode are listed") {
    const folder base;
    const auto root = fill_folder(base, "mkdir d; touch d/f replaced");
    const auto keep = list_folder(root).value();
    fill_folder(base, "mkdir e; touch e/f new; mv new replaced");
    CHECK(empty_folder(root, keep));
    CHECK((read_tree(base.path()) == tree_contents{{"d", "folder"}, {"d/f", "file "}}));
}

TEST_CASE("a deletion crosses no mount") {
    constexpr int cannot_mount = 77;
    const folder base;
    fill_folder(base, "mkdir -p d/mount source; touch d/f source/f");
    const pid_t child = ::fork();
    if (child == 0) {
        // The mount exists only in the child's own namespace.
        if (::unshare(::geteuid() == 0 ? CLONE_NEWNS : CLONE_NEWNS | CLONE_NEWUSER) != 0 ||
            ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
            ::mount((base / "source").c_str(), (base / "d/mount").c_str(), nullptr, MS_BIND, nullptr) != 0) {
            std::_Exit(cannot_mount);
        }
        const auto remaining = remove_tree(AT_FDCWD, base / "d");
        std::_Exit(remaining && remaining->error == EBUSY ? 0 : 1);
    }
    int status = -1;
    REQUIRE(::waitpid(child, &status, 0) == child);
    if (WEXITSTATUS(status) == cannot_mount) {
        MESSAGE("skipped: this user cannot make a mount namespace");
        return;
    }
    CHECK(status == 0);
    CHECK((read_tree(base.path()) ==
           tree_contents{{"d", "folder"}, {"d/mount", "folder"}, {"source", "folder"}, {"source/f", "file "}}));
}
