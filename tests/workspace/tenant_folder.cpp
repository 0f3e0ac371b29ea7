#include "workspace/tenant_folder.hpp"

#include "posix/files.hpp"
#include "protocol/codec.hpp"
#include "testing/trees.hpp"
#include "workspace/change_scan.hpp"

#include <cofferdam/sqlite_store.hpp>

#include <csignal>
#include <set>
#include <thread>

#include <fcntl.h>
#include <sys/wait.h>

using namespace cofferdam;
using namespace testing;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

namespace {

/// One of the tenant's folders, opened as a new process would open it. All that share a `base` share a store.
struct replica {
    replica(
        const folder& base, const std::string& name, std::function<void(std::string_view)> on_step = [](auto) {},
        const workspace_options& limits = {})
        : backing_store(observe_store(open_sqlite_store(base / "store"), std::move(on_step))),
          files(base / name + "/files"), on_disk(*backing_store, "tenant", base / name, limits) {}

    sync_report run(const std::string& script) {
        warning = on_disk.check_out(true);
        output_of("cd '" + files + "' && set -e\n" + script);
        return on_disk.sync(true);
    }

    tree_contents checked_out() {
        warning = on_disk.check_out(false);
        return read_tree(files);
    }

    std::shared_ptr<store> backing_store;
    std::string files;
    workspace::tenant_folder on_disk;
    std::string warning;
};

tree_contents stored(const folder& base) {
    return replica{base, random_name()}.checked_out();
}

/// Runs `work` in a child process, and returns its wait status.
int in_child(const std::function<void()>& work) {
    const pid_t child = ::fork();
    if (child == 0) {
        try {
            work();
        } catch (const std::exception& thrown) {
            std::puts(thrown.what());
            std::_Exit(1);
        }
        std::_Exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    return status;
}

std::function<void(std::string_view)> die_at(int step) {
    return [step](std::string_view) mutable {
        if (step-- == 0) {
            std::ignore = std::raise(SIGKILL);
        }
    };
}

/// Returns the name under which a warning says that the folder's version of `b` is kept.
std::string kept_name(const std::string& warning) {
    const auto start = warning.find("b.conflict-");
    REQUIRE_MESSAGE(start != std::string::npos, warning);
    return warning.substr(start, warning.find_first_of("')", start) - start);
}

const char* const first_state = "mkdir d e; echo 1 >d/a; echo 2 >b; echo 3 >gone; echo 4 >x; ln -s b l";
const char* const second_state = "rm -r gone d x; echo 5 >b; echo 6 >d; mkdir x; seq 99999 >x/big; ln -sf e l";

} // namespace

TEST_CASE("random edits, synced and checked out elsewhere, give the same tree, and nothing outside is touched") {
    const folder outside;
    outside.write("canary", "the canary's secret");
    access_watcher watcher{outside.path()};
    for (const unsigned seed : {1U, 2U, 3U, 4U}) {
        CAPTURE(seed);
        std::mt19937 random{seed};
        const folder base;
        std::array<std::optional<replica>, 3> replicas;
        tree_contents expected;
        for (int round = 0; round < 100; ++round) {
            CAPTURE(round);
            const auto choice = random() % replicas.size();
            const auto name = std::to_string(choice);
            auto& current = replicas.at(choice);
            if (!current || random() % 4 == 0) {
                current.emplace(base, name);
            }
            if (random() % 10 == 0) {
                fs::remove_all(current->files);
            }
            REQUIRE(current->on_disk.check_out(true) == "");
            REQUIRE((read_tree(current->files) == expected));
            edit_at_random(current->files, random, outside.path());
            const auto report = current->on_disk.sync(true);

            // The report leads from the old tree to the new.
            const auto edited = read_tree(current->files);
            for (const auto& path : report.deleted) {
                REQUIRE(expected.erase(path) == 1);
            }
            for (const auto& path : report.modified) {
                REQUIRE(std::exchange(expected.at(path), edited.at(path)) != edited.at(path));
            }
            for (const auto& path : report.created) {
                REQUIRE(expected.emplace(path, edited.at(path)).second);
            }
            REQUIRE((expected == edited));
            for (const auto& path : report.skipped) {
                REQUIRE(fs::is_fifo(current->files + '/' + path));
                fs::remove(current->files + '/' + path);
            }
            if (round % 20 == 0) {
                current->backing_store->collect_garbage();
            }
        }
        CHECK(expected.size() > 5);
        CHECK(output_of("cat " + base / "store" + " " + base / "store-wal | grep -c secret || :") == "0\n");
    }
    CHECK(watcher.touched() == "");
    CHECK(outside.read("canary") == "the canary's secret");
    CHECK(watcher.touched() == "canary");
}

TEST_CASE("a link that unsynced work put in a folder's place is not written through") {
    const folder base;
    const folder outside;
    outside.write("a", "1\n");
    replica first{base, "one"};
    first.run(first_state);
    replica{base, "two"}.run("rm d/a; echo 7 >d/new; echo 8 >b");
    output_of("cd " + first.files + "; rm -r d b; ln -s " + outside.path() + " d; ln -s " + outside / "a b");
    access_watcher watcher{outside.path()};
    first.run(":");
    CHECK(watcher.touched() == "");
    const auto tree = stored(base);
    CHECK(tree.at("d/new") == "file 7\n");
    CHECK(tree.lower_bound("d.conflict-")->second == "link " + outside.path());
}

TEST_CASE("a kill at any step of a sync leaves the old state or the new, and loses nothing") {
    std::set<bool> outcomes;
    for (int step = 0, status = -1; status != 0; ++step) {
        CAPTURE(step);
        const folder base;
        replica{base, "one"}.run(first_state);
        const auto before = stored(base);
        status = in_child([&] { replica{base, "one", die_at(step + 1)}.run(second_state); });
        REQUIRE((status == 0 || status == SIGKILL));
        const auto after = read_tree(base / "one/files");
        REQUIRE((before != after));
        const auto in_store = stored(base);
        CHECK((in_store == before || in_store == after));
        outcomes.insert(in_store == after && status != 0);

        replica next{base, "one"};
        next.run(":");
        CHECK(next.warning == "");
        CHECK((stored(base) == after));
    }
    CHECK(outcomes.size() == 2);
}

TEST_CASE("a kill at any step of a checkout changes nothing in the store") {
    for (int step = 0, status = -1; status != 0; ++step) {
        CAPTURE(step);
        const folder base;
        replica{base, "one"}.run(first_state);
        replica{base, "two"}.run(second_state);
        const auto expected = stored(base);
        status = in_child([&] { replica{base, "one", die_at(step)}.on_disk.check_out(true); });
        REQUIRE((status == 0 || status == SIGKILL));
        const auto report = replica{base, "one"}.run(":");
        CHECK(report.created.size() + report.modified.size() + report.deleted.size() == 0);
        CHECK((read_tree(base / "one/files") == expected));
    }
}

TEST_CASE("what a killed checkout did is not taken for unsynced work when the store has moved on") {
    for (int step = 0, status = -1; status != 0; ++step) {
        CAPTURE(step);
        const folder base;
        replica{base, "one"}.run(first_state);
        replica{base, "one"}.on_disk.check_out(true);
        replica{base, "two"}.run(second_state);
        status = in_child([&] { replica{base, "one", die_at(step)}.on_disk.check_out(true); });
        replica{base, "two"}.run(std::string{"rm -r *; "} + first_state);
        const auto expected = stored(base);
        replica first{base, "one"};
        first.run(":");
        CHECK(first.warning == "");
        CHECK((stored(base) == expected));
    }
}

TEST_CASE("a restore resets every folder of the workspace, whatever is in it") {
    const folder base;
    replica first{base, "one"};
    first.run(first_state);
    const auto expected = stored(base);
    first.backing_store->copy({"tenant", ""}, {"tenant", "first"});
    first.run("mkfifo pipe; chmod 400 b");
    replica{base, "two"}.on_disk.check_out(true);
    output_of("cd " + base.path() + "; touch one/files/by-hand two/files/unsynced");
    first.backing_store->copy({"tenant", "first"}, {"tenant", ""});
    first.run("test ! -e pipe; stat -c %A b | grep -q ^-rw");
    replica{base, "two"}.run(":");
    CHECK((stored(base) == expected));
}

TEST_CASE("a checkout preserves unsynced work, and in a conflict keeps it beside the store's version") {
    const folder base;
    replica{base, "one"}.run(first_state);
    replica{base, "one"}.on_disk.check_out(true);
    output_of("cd " + base / "one/files" + "; echo mine >b; echo new >n; rm gone; rm -r d");
    replica{base, "two"}.run("echo theirs >b; echo 9 >x; echo 9 >d/c");

    replica first{base, "one"};
    first.run(":");
    const auto kept = kept_name(first.warning);
    const tree_contents expected{{"b", "file theirs\n"}, {kept, "file mine\n"}, {"n", "file new\n"}, {"x", "file 9\n"},
                                 {"d", "folder"},        {"d/c", "file 9\n"},   {"e", "folder"},     {"l", "link b"}};
    CHECK((stored(base) == expected));
}

TEST_CASE("a store and a folder that a release has written open whole, with their unsynced work") {
    // Each was made by the program of that commit, which was killed during its last run.
    for (const std::string release : {"900a0611", "6e05dcb2"}) {
        for (const bool in_same_place : {true, false}) {
            CAPTURE(release);
            CAPTURE(in_same_place);
            const folder base;
            const auto archive = "'" SOURCE_FOLDER "/tests/workspace/released/" + release + ".tar.gz' ";
            output_of("cd " + base.path() + "; tar -xf " + archive + "store");
            replica{base, "folder"}.checked_out();
            workspace::index folder_index{base / "folder/index"};
            folder_index.refresh();
            const auto here = folder_index.header;
            output_of("cd " + base.path() + "; rm -r folder/index folder/files/*; tar -xf " + archive + "folder");
            folder_index.refresh();
            CHECK(folder_index.records().size() == 8);
            CHECK(folder_index.header.revision == here.revision);
            if (in_same_place) {
                folder_index.header.folder_id = here.folder_id;
                folder_index.header.boot_id = here.boot_id;
                folder_index.save();
            }

            replica upgraded{base, "folder"};
            upgraded.run(":");
            tree_contents expected{{"b", "file unsynced\n"}, {"c", "file 4\n"},       {"d", "folder"},
                                   {"d/a", "file 1\n"},      {"e", "folder"},         {"l", "link b"},
                                   {"n", "file new\n"},      {"x", "executable ls\n"}};
            if (!in_same_place) {
                // A folder that was moved cannot tell which of two versions is the newer.
                expected[kept_name(upgraded.warning)] = std::exchange(expected["b"], "file 2\n");
                expected["gone"] = "file 3\n";
            }
            CHECK((stored(base) == expected));
            CHECK(upgraded.backing_store->list({"tenant", "first"}).size() == 7);
        }
    }
}

TEST_CASE("what goes missing between runs comes back, and is not taken for a deletion") {
    const folder base;
    replica first{base, "one"};
    first.run(first_state);
    const auto expected = stored(base);
    for (const char* loss :
         {"rm files/d/a", "rm -r files/*", "rm -r files", "rm index", "truncate -s -3 index", "echo x >index"}) {
        CAPTURE(loss);
        std::this_thread::sleep_for(15ms);
        output_of("cd " + base / "one" + "; " + loss);
        CHECK(first.run(":").deleted.empty());
        CHECK((read_tree(first.files) == expected));
    }
    first.on_disk.check_out(true);
    output_of("cd " + base / "one" + "; rm -r files; mkdir files");
    CHECK_THROWS_WITH(first.on_disk.sync(true), doctest::Contains("replaced"));
    CHECK((replica{base, "one"}.checked_out() == expected));
}

TEST_CASE("an index of a later format is refused, and left as it is") {
    const folder base;
    replica{base, "one"}.run(first_state);
    base.write("one/index", "cofferdam index 3\n");
    CHECK_THROWS_WITH((replica{base, "one"}.run(":")), doctest::Contains("later format"));
    CHECK(base.read("one/index") == "cofferdam index 3\n");
}

TEST_CASE("after a reboot, a file that differs does not silently replace the stored one") {
    const folder base;
    replica{base, "one"}.run(first_state);
    workspace::index folder_index{base / "one/index"};
    folder_index.refresh();
    folder_index.header.boot_id = "an earlier one";
    folder_index.save();
    fs::resize_file(base / "one/files/b", 0);
    replica first{base, "one"};
    first.run(":");
    CHECK(stored(base).at("b") == "file 2\n");
    CHECK(stored(base).at(kept_name(first.warning)) == "file ");
}

TEST_CASE("files that change between the scan and the commit stay as of the last sync, and the rest is stored") {
    const folder base;
    std::string meanwhile;
    replica live{base, "one", [&](std::string_view step) {
                     if (step == "begin" && !meanwhile.empty()) {
                         output_of("cd '" + base / "one/files" + "' && set -e\n" + std::exchange(meanwhile, {}));
                     }
                 }};
    live.run("echo 1 >rewritten; echo 2 >log; echo 0 >moved");
    live.on_disk.check_out(true);
    live.on_disk.sync(false);
    output_of("cd '" + live.files + "' && echo 3 >rewritten; echo 4 >>log; echo 5 >steady; seq 99999 >large; " +
              "echo 6 >gone; echo 7 >fifo; echo 8 >link; : >empty; mv moved renamed; echo 11 >>renamed");
    // A file's time can lag behind its content, while its writer waits for the disk.
    meanwhile = "touch -r rewritten ../time; echo 9 >rewritten; touch -r ../time rewritten; echo 10 >>log; "
                "seq 2 100000 >large; rm gone fifo link empty; mkfifo fifo; ln -s log link; echo 12 >renamed";
    std::string warning;
    SUBCASE("in a sync") {
        const auto report = live.on_disk.sync(false);
        warning = report.warning;
        CHECK(join(report.created) == "empty, steady");
        CHECK(join(report.modified) == "log");
    }
    SUBCASE("in a staged tree") {
        const auto staged = live.on_disk.stage();
        warning = staged->warning;
        live.backing_store->copy(staged->name(), {"tenant", {}});
    }
    CHECK(contains(warning, ": fifo, large, link, renamed, rewritten; deleted files are kept"));
    CHECK(stored(base) == tree_contents{{"empty", "file "},
                                        {"log", "file 2\n4\n"},
                                        {"moved", "file 0\n"},
                                        {"rewritten", "file 1\n"},
                                        {"steady", "file 5\n"}});
}

TEST_CASE("a file that is replaced by a longer one before it is read is not cut to the old size") {
    const folder files;
    files.write("saved", "old");
    workspace::path_resolver tree{open_file(files.path(), O_PATH | O_DIRECTORY), false};
    const auto status = tree.status("saved").value();
    output_of("cd '" + files.path() + "'; printf ' and more' >>saved");
    CHECK(workspace::read_record(tree, "saved", status, 0).entry.size == 3);
    output_of("cd '" + files.path() + "'; echo the new version >new; mv new saved");
    CHECK_THROWS_AS(workspace::read_record(tree, "saved", status, 0), workspace::entry_changed);
}

TEST_CASE("unchanged files are not read again, by a new process either") {
    const folder base;
    replica{base, "one"}.run("echo 1 >same; echo 2 >changed");
    replica{base, "two"}.on_disk.check_out(true);
    access_watcher watcher{base / "two/files"};
    const auto report = replica{base, "two"}.run("echo 3 >changed");
    CHECK(join(report.modified) == "changed");
    CHECK(watcher.touched() == "., changed");
}

TEST_CASE("an index file holds a stamp as inode, size, modification time and change time") {
    const folder base;
    const workspace::change_stamp stamp{.size = 2, .inode = 1, .modified_ns = 3, .changed_ns = 4};
    workspace::index folder_index{base / "index"};
    folder_index.header.root_stamp = stamp;
    folder_index.put("f", {{store::kind::file, 2, "hash"}, stamp});
    folder_index.save();
    std::string encoded;
    protocol::put_all(encoded, std::tuple{1, 2, 3, 4});
    const auto content = base.read("index");
    CHECK(content.starts_with("cofferdam index 2\n"));
    CHECK(contains(content, "hash" + encoded));
    CHECK(content.find(encoded) < content.find("hash"));
}

TEST_CASE("a stamp from the tick in which the file was read is not trusted") {
    const folder base;
    base.write("f", "1");
    workspace::path_resolver tree{open_file(base.path(), O_RDONLY), false};
    const auto status = tree.status("f").value();
    const auto tick = workspace::change_stamp::without_mode(status).changed_ns;
    CHECK((workspace::read_record(tree, "f", status, tick + 1).stamp == workspace::change_stamp::without_mode(status)));
    const auto racy = workspace::read_record(tree, "f", status, tick);
    CHECK((racy.stamp == workspace::change_stamp{}));

    access_watcher watcher{base.path()};
    workspace::scan_for_changes(tree, {{"f", racy}}, {}, nullptr);
    CHECK(watcher.touched() == "., f");
}

TEST_CASE("each limit lets the rest be stored, and the next run can make room") {
    workspace_options limits;
    limits.bytes = 1000;
    limits.entries = 10;
    limits.depth = 3;
    for (const auto& [script, cause] : {std::pair{"truncate -s 1T junk", "junk (over the limit of 1000 bytes)"},
                                        {"mkdir junk; touch junk/{1..9}", "limit of 10 entries"},
                                        {"mkdir -p junk/b/c/d", "junk/b/c/... (over 3 folders deep)"}}) {
        const folder base;
        const auto run = [&](const std::string& text) { return replica{base, "one", [](auto) {}, limits}.run(text); };
        CHECK_HAS(run(std::string{"echo 1 >kept; "} + script).error, cause);
        CHECK(stored(base).at("kept") == "file 1\n");
        CHECK(run("rm -r junk").error == "");
        CHECK(stored(base).size() == 1);
    }
}

TEST_CASE("a store's paths and content are not trusted") {
    for (const std::string path : {"../escape", "/escape", "d/../../escape", "d//escape", ""}) {
        const folder base;
        replica first{base, "one"};
        {
            const auto change = first.backing_store->begin("tenant", "");
            change->put("d", {store::kind::folder, 0, {}});
            change->put(path, {store::kind::link, 1, "x"});
            change->commit();
        }
        CHECK_THROWS_WITH(first.checked_out(), doctest::Contains("not a plain relative path"));
        CHECK_FALSE(fs::is_symlink(base / "one/escape"));
    }
    const folder base;
    replica{base, "one"}.run("echo 1 >f");
    output_of("sqlite3 " + base / "store" + " \"UPDATE contents SET bytes = '2'\"");
    CHECK_THROWS_WITH(stored(base), doctest::Contains("'f' is damaged"));
}

TEST_CASE("a user who is not root gets past the modes that commands set") {
    const folder base;
    CHECK(in_child([&] {
              if (::getuid() == 0 && (::setgid(1000) != 0 || ::setuid(1000) != 0)) {
                  throw std::runtime_error{"cannot leave root"};
              }
              replica first{base, "one"};
              first.run(
                  "mkdir -p d/e r; echo 1 >d/e/f; echo 2 >r/g; chmod 0 d/e/f d/e; chmod 400 d; chmod 555 r; chmod 0 .");
              replica{base, "two"}.run("chmod u+w r; mv r/g r/h; chmod u-w r");
              first.on_disk.check_out(true);
          }) == 0);
    const tree_contents expected{
        {"d", "folder"}, {"d/e", "folder"}, {"d/e/f", "file 1\n"}, {"r", "folder"}, {"r/h", "file 2\n"}};
    CHECK((read_tree(base / "one/files") == expected));
}
