#include "workspace/mirror.hpp"

#include "posix/files.hpp"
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

/// One folder of the tenant, as a new process would find it.
struct site {
    site(
        const folder& base, const std::string& name, std::function<void(std::string_view)> on_step = [](auto) {},
        const workspace_options& most = {})
        : kept(observed(open_sqlite_store(base / "store"), std::move(on_step))), files(base / name + "/files"),
          mirror(*kept, "tenant", base / name, most) {}

    sync_report run(const std::string& script) {
        warning = mirror.check_out(true);
        output_of("cd '" + files + "' && set -e\n" + script);
        return mirror.sync(true);
    }

    picture hydrated() {
        warning = mirror.check_out(false);
        return picture_of(files);
    }

    std::shared_ptr<store> kept;
    std::string files;
    workspace::mirror mirror;
    std::string warning;
};

picture stored(const folder& base) {
    return site{base, random_name()}.hydrated();
}

/// Gives the child's wait status.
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

const char* const first_state = "mkdir d e; echo 1 >d/a; echo 2 >b; echo 3 >gone; echo 4 >x; ln -s b l";
const char* const second_state = "rm -r gone d x; echo 5 >b; echo 6 >d; mkdir x; seq 99999 >x/big; ln -sf e l";

} // namespace

TEST_CASE("random edits, synced and hydrated elsewhere, give the same tree, and nothing outside is touched") {
    const folder outside;
    outside.write("canary", "the canary's secret");
    tripwire wire{outside.path()};
    for (const unsigned seed : {1U, 2U, 3U, 4U}) {
        CAPTURE(seed);
        std::mt19937 random{seed};
        const folder base;
        std::array<std::optional<site>, 3> sites;
        picture expected;
        for (int round = 0; round < 100; ++round) {
            CAPTURE(round);
            const auto which = random() % sites.size();
            const auto name = std::to_string(which);
            auto& here = sites.at(which);
            if (!here || random() % 4 == 0) {
                here.emplace(base, name);
            }
            if (random() % 10 == 0) {
                fs::remove_all(here->files);
            }
            REQUIRE(here->mirror.check_out(true) == "");
            REQUIRE((picture_of(here->files) == expected));
            edit_at_random(here->files, random, outside.path());
            const auto report = here->mirror.sync(true);

            // The report leads from the old tree to the new.
            const auto now = picture_of(here->files);
            for (const auto& path : report.deleted) {
                REQUIRE(expected.erase(path) == 1);
            }
            for (const auto& path : report.modified) {
                REQUIRE(std::exchange(expected.at(path), now.at(path)) != now.at(path));
            }
            for (const auto& path : report.created) {
                REQUIRE(expected.emplace(path, now.at(path)).second);
            }
            REQUIRE((expected == now));
            for (const auto& path : report.skipped) {
                REQUIRE(fs::is_fifo(here->files + '/' + path));
                fs::remove(here->files + '/' + path);
            }
            if (round % 20 == 0) {
                here->kept->collect_garbage();
            }
        }
        CHECK(expected.size() > 5);
        CHECK(output_of("cat " + base / "store" + " " + base / "store-wal | grep -c secret || :") == "0\n");
    }
    CHECK(wire.touched() == "");
    CHECK(outside.read("canary") == "the canary's secret");
    CHECK(wire.touched() == "canary");
}

TEST_CASE("a link that unsynced work put in a folder's place is not written through") {
    const folder base;
    const folder outside;
    outside.write("a", "1\n");
    site one{base, "one"};
    one.run(first_state);
    site{base, "two"}.run("rm d/a; echo 7 >d/new; echo 8 >b");
    output_of("cd " + one.files + "; rm -r d b; ln -s " + outside.path() + " d; ln -s " + outside / "a b");
    tripwire wire{outside.path()};
    one.run(":");
    CHECK(wire.touched() == "");
    CHECK(stored(base).at("d") == "link " + outside.path());
}

TEST_CASE("a kill at any step of a sync leaves the old state or the new, and loses nothing") {
    std::set<bool> outcomes;
    for (int step = 0, status = -1; status != 0; ++step) {
        CAPTURE(step);
        const folder base;
        site{base, "one"}.run(first_state);
        const auto before = stored(base);
        status = in_child([&] { site{base, "one", die_at(step + 1)}.run(second_state); });
        REQUIRE((status == 0 || status == SIGKILL));
        const auto after = picture_of(base / "one/files");
        REQUIRE((before != after));
        const auto found = stored(base);
        CHECK((found == before || found == after));
        outcomes.insert(found == after && status != 0);

        site next{base, "one"};
        next.run(":");
        CHECK(next.warning == "");
        CHECK((stored(base) == after));
    }
    CHECK(outcomes.size() == 2);
}

TEST_CASE("a kill at any step of a hydration changes nothing in the store") {
    for (int step = 0, status = -1; status != 0; ++step) {
        CAPTURE(step);
        const folder base;
        site{base, "one"}.run(first_state);
        site{base, "two"}.run(second_state);
        const auto wanted = stored(base);
        status = in_child([&] { site{base, "one", die_at(step)}.mirror.check_out(true); });
        REQUIRE((status == 0 || status == SIGKILL));
        const auto report = site{base, "one"}.run(":");
        CHECK(report.created.size() + report.modified.size() + report.deleted.size() == 0);
        CHECK((picture_of(base / "one/files") == wanted));
    }
}

TEST_CASE("what a killed hydration did is not taken for unsynced work when the store has moved on") {
    for (int step = 0, status = -1; status != 0; ++step) {
        CAPTURE(step);
        const folder base;
        site{base, "one"}.run(first_state);
        site{base, "one"}.mirror.check_out(true);
        site{base, "two"}.run(second_state);
        status = in_child([&] { site{base, "one", die_at(step)}.mirror.check_out(true); });
        site{base, "two"}.run(std::string{"rm -r *; "} + first_state);
        const auto wanted = stored(base);
        site one{base, "one"};
        one.run(":");
        CHECK(one.warning == "");
        CHECK((stored(base) == wanted));
    }
}

TEST_CASE("a restore resets every folder of the workspace, whatever is in it") {
    const folder base;
    site one{base, "one"};
    one.run(first_state);
    const auto wanted = stored(base);
    one.kept->copy({"tenant", ""}, {"tenant", "first"});
    one.run("mkfifo pipe; chmod 400 b");
    site{base, "two"}.mirror.check_out(true);
    output_of("cd " + base.path() + "; touch one/files/by-hand two/files/unsynced");
    one.kept->copy({"tenant", "first"}, {"tenant", ""});
    one.run("test ! -e pipe; stat -c %A b | grep -q ^-rw");
    site{base, "two"}.run(":");
    CHECK((stored(base) == wanted));
}

TEST_CASE("hydration goes around unsynced work, and keeps the store's side of a conflict") {
    const folder base;
    site{base, "one"}.run(first_state);
    site{base, "one"}.mirror.check_out(true);
    output_of("cd " + base / "one/files" + "; echo mine >b; echo new >n; rm gone; rm -r d");
    site{base, "two"}.run("echo theirs >b; echo 9 >x; echo 9 >d/c");

    site one{base, "one"};
    one.run(":");
    CHECK_HAS(one.warning, "at 'b', and is kept");
    const picture expected{{"b", "file mine\n"}, {"n", "file new\n"}, {"x", "file 9\n"}, {"d", "folder"},
                           {"d/c", "file 9\n"},  {"e", "folder"},     {"l", "link b"}};
    CHECK((stored(base) == expected));
    const auto snapshot = one.kept->catalogue().at(1).name;
    CHECK_HAS(one.warning, snapshot.snapshot);
    CHECK(one.kept->list(snapshot).at("b").size == 7);
}

TEST_CASE("what goes missing between runs comes back, and is not taken for a deletion") {
    const folder base;
    site one{base, "one"};
    one.run(first_state);
    const auto expected = stored(base);
    for (const char* loss :
         {"rm files/d/a", "rm -r files/*", "rm -r files", "rm index", "truncate -s -3 index", "echo x >index"}) {
        CAPTURE(loss);
        std::this_thread::sleep_for(15ms);
        output_of("cd " + base / "one" + "; " + loss);
        CHECK(one.run(":").deleted.empty());
        CHECK((picture_of(one.files) == expected));
    }
    one.mirror.check_out(true);
    output_of("cd " + base / "one" + "; rm -r files; mkdir files");
    CHECK_THROWS_WITH(one.mirror.sync(true), doctest::Contains("replaced"));
    CHECK((site{base, "one"}.hydrated() == expected));
}

TEST_CASE("an index of a later format is refused, and left as it is") {
    const folder base;
    site{base, "one"}.run(first_state);
    base.write("one/index", "cofferdam index 2\n");
    CHECK_THROWS_WITH((site{base, "one"}.run(":")), doctest::Contains("later format"));
    CHECK(base.read("one/index") == "cofferdam index 2\n");
}

TEST_CASE("after a reboot, a file that differs does not silently replace the stored one") {
    const folder base;
    site{base, "one"}.run(first_state);
    workspace::index known{base / "one/index"};
    known.refresh();
    known.head.boot = "an earlier one";
    known.save();
    fs::resize_file(base / "one/files/b", 0);
    site one{base, "one"};
    one.run(":");
    CHECK_HAS(one.warning, "at 'b', and is kept; the store's version is in the snapshot");
}

TEST_CASE("unchanged files are not read again, by a new process either") {
    const folder base;
    site{base, "one"}.run("echo 1 >same; echo 2 >changed");
    site{base, "two"}.mirror.check_out(true);
    tripwire wire{base / "two/files"};
    const auto report = site{base, "two"}.run("echo 3 >changed");
    CHECK(join(report.modified) == "changed");
    CHECK(wire.touched() == "., changed");
}

TEST_CASE("a stamp from the tick in which the file was read does not vouch for it") {
    const folder base;
    base.write("f", "1");
    workspace::cursor tree{open_file(base.path(), O_RDONLY), false};
    const auto status = tree.look("f").value();
    const auto tick = workspace::stamp::of(status).changed;
    CHECK((tree.examine("f", status, tick + 1).seen == workspace::stamp::of(status)));
    const auto racy = tree.examine("f", status, tick);
    CHECK((racy.seen == workspace::stamp{}));

    tripwire wire{base.path()};
    workspace::take_survey(tree, {{"f", racy}}, {}, nullptr);
    CHECK(wire.touched() == "., f");
}

TEST_CASE("each limit refuses the whole sync, and the next run can make room") {
    workspace_options most;
    most.bytes = 1000;
    most.entries = 10;
    most.depth = 3;
    for (const auto& [script, cause] : {std::pair{"truncate -s 1T junk", "limit of 1000 bytes, at 'junk'"},
                                        {"mkdir junk; touch junk/{1..9}", "limit of 10 files"},
                                        {"mkdir -p junk/b/c/d", "limit of 3 levels of depth, at 'junk/b/c/d'"}}) {
        const folder base;
        const auto run = [&](const std::string& text) { return site{base, "one", [](auto) {}, most}.run(text); };
        CHECK_THROWS_WITH(run(std::string{"echo 1 >kept; "} + script), doctest::Contains(cause));
        CHECK(stored(base).empty());
        CHECK(join(run("rm -r junk").created) == "kept");
    }
}

TEST_CASE("a store's paths and content are not trusted") {
    for (const std::string path : {"../escape", "/escape", "d/../../escape", "d//escape", ""}) {
        const folder base;
        site one{base, "one"};
        {
            const auto change = one.kept->begin("tenant", "");
            change->put("d", {store::kind::folder, 0, {}});
            change->put(path, {store::kind::link, 1, "x"});
            change->commit();
        }
        CHECK_THROWS_WITH(one.hydrated(), doctest::Contains("not a plain relative path"));
        CHECK_FALSE(fs::is_symlink(base / "one/escape"));
    }
    const folder base;
    site{base, "one"}.run("echo 1 >f");
    output_of("sqlite3 " + base / "store" + " \"UPDATE contents SET bytes = '2'\"");
    CHECK_THROWS_WITH(stored(base), doctest::Contains("'f' is damaged"));
}

TEST_CASE("a user who is not root gets past the modes that commands set") {
    const folder base;
    CHECK(in_child([&] {
              if (::getuid() == 0 && (::setgid(1000) != 0 || ::setuid(1000) != 0)) {
                  throw std::runtime_error{"cannot leave root"};
              }
              site one{base, "one"};
              one.run(
                  "mkdir -p d/e r; echo 1 >d/e/f; echo 2 >r/g; chmod 0 d/e/f d/e; chmod 400 d; chmod 555 r; chmod 0 .");
              site{base, "two"}.run("mv r/g r/h");
              one.mirror.check_out(true);
          }) == 0);
    const picture expected{
        {"d", "folder"}, {"d/e", "folder"}, {"d/e/f", "file 1\n"}, {"r", "folder"}, {"r/h", "file 2\n"}};
    CHECK((picture_of(base / "one/files") == expected));
}
