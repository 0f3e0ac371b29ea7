#include "filetree/tree_walker.hpp"

#include "filetree/scan.hpp"
#include "posix/files.hpp"
#include "testing/trees.hpp"

using namespace cofferdam;
using namespace testing;
using filetree::tree_walker;
using filetree::walk_event;

namespace {

/// A folder that a script has filled.
struct walked_tree {
    explicit walked_tree(const std::string& script) { change(script); }
    void change(const std::string& script) const { output_of("set -e; cd " + base.path() + "; " + script); }

    folder base;
    descriptor root = open_file(base.path(), O_RDONLY | O_DIRECTORY);
};

/// Tries to enter every entry but "file", and returns the events as text. It stops early after the event `last`.
std::string walk_events(tree_walker& walker, const std::string& last = {}) {
    const std::array labels{"", "enter ", "leave ", "cannot open ", "cannot list ", "lost at "};
    std::vector<std::string> events;
    while (const auto event = walker.next()) {
        events.push_back(labels.at(static_cast<std::size_t>(*event)) + walker.path());
        if (event == walk_event::entry && walker.name() != "file") {
            walker.enter_later();
        }
        if (events.back() == last) {
            break;
        }
    }
    return join(events);
}

} // namespace

TEST_CASE("a walk visits a folder's entries before its subfolders, and follows no link") {
    const walked_tree tree{"mkdir -p a/b c; touch a/b/file file unlisted; ln -s a link"};
    for (const bool bound_descriptors : {false, true}) {
        tree_walker walker{tree.root.get(), {.bound_descriptors = bound_descriptors}};
        walker.visit_only({{"a"}, {"link"}, {"c"}, {"file"}});
        CHECK(walk_events(walker) == "a, link, c, file, enter a, a/b, enter a/b, a/b/file, leave a/b, leave a, "
                                     "cannot open link, enter c, leave c");
        CHECK_FALSE(walker.next());
    }
}

TEST_CASE("a folder that becomes a link after it was visited is not entered") {
    const folder outside;
    const walked_tree tree{"mkdir a"};
    tree_walker walker{tree.root.get()};
    walker.visit_only({{"a"}});
    walk_events(walker, "a");
    tree.change("rmdir a; ln -s " + outside.path() + " a");
    access_watcher watcher{outside.path()};
    CHECK(walk_events(walker) == "cannot open a");
    CHECK(watcher.touched() == "");
}

TEST_CASE("a folder that is deleted during the walk is empty, and one that cannot be read is reported") {
    const walked_tree tree{"mkdir a"};
    tree_walker walker{tree.root.get()};
    walk_events(walker, "enter a");
    tree.change("rmdir a");
    CHECK(walk_events(walker) == "leave a");

    tree_walker closed{-1};
    CHECK(walk_events(closed) == "cannot list ");
    CHECK(closed.error() == EBADF);
}

TEST_CASE("a walk that returns through '..' does not follow a moved folder out of the tree") {
    const folder outside;
    const walked_tree tree{"mkdir -p a/b/c"};
    tree_walker walker{tree.root.get(), {.bound_descriptors = true}};
    walk_events(walker, "enter a/b/c");
    tree.change("mv a/b " + outside.path());
    CHECK(walk_events(walker) == "leave a/b/c, lost at a/b");
    CHECK(walker.error() == ESTALE);
}

TEST_CASE("a scan names the folders that its limits cut short") {
    const auto scan = [](const walked_tree& tree, std::uint64_t max_entries) {
        filetree::tree_scan result;
        filetree::scan_tree(tree.root, max_entries, false, std::bind_front(&filetree::tree_scan::add, &result));
        return result;
    };
    const auto wide = scan(walked_tree{"mkdir big; touch big/{1..50} {a..e}"}, 10);
    CHECK(wide.stamps.size() == 10);
    for (const char* name : {"a", "b", "c", "d", "e"}) {
        CHECK(wide.stamps.contains(name));
    }
    CHECK((wide.incomplete == decltype(wide.incomplete){{"big", filetree::scan_limit::entries}}));

    const auto deep = scan(walked_tree{"mkdir -p $(printf 'd/%.0s' {1..130})"}, 1000);
    CHECK(deep.stamps.size() == filetree::max_depth);
    CHECK((deep.incomplete == decltype(deep.incomplete){{deep.stamps.rbegin()->first, filetree::scan_limit::depth}}));
}
