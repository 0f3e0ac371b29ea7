#include "testing/trees.hpp"

#include <cofferdam/sqlite_store.hpp>

using namespace cofferdam;
using namespace testing;

TEST_CASE("a store of format 1 opens, whole") {
    const folder base;
    output_of("sqlite3 " + base / "store" + " <'" SOURCE_FOLDER "/tests/sqlite/format-1.sql'");
    const auto export_command = "cofferdam workspace export --store " + base / "store" + " --tenant acme ";
    output_of(export_command + base / "now" + " && " + export_command + "--snapshot first " + base / "then");
    const tree_contents snapshot{
        {"bin", "folder"}, {"bin/run", "executable ls\n"}, {"empty", "file "}, {"link", "link bin/run"}};
    CHECK((read_tree(base / "then") == snapshot));
    auto current = snapshot;
    current["\xff"] = "file ls\n";
    CHECK((read_tree(base / "now") == current));
}

TEST_CASE("what is not a store of this format is refused, and left as it is") {
    const folder base;
    output_of("cd " + base.path() + "; seq 999 >text; sqlite3 other 'CREATE TABLE t (a)'");
    open_sqlite_store(base / "later");
    output_of("sqlite3 " + base / "later 'PRAGMA user_version = 3'");
    for (const auto& [name, cause] :
         {std::pair{"text", "not a database"}, {"other", "some other"}, {"later", "has format 3"}}) {
        const auto before = base.read(name);
        CHECK_THROWS_WITH(open_sqlite_store(base / name), doctest::Contains(cause));
        CHECK(base.read(name) == before);
    }
    CHECK_THROWS_WITH(open_sqlite_store(base / "no/store"), doctest::Contains("No such file"));
}

TEST_CASE("a transaction is whole or nothing, and needs the revision that it builds on") {
    const folder base;
    const auto backing_store = open_sqlite_store(base / "store");
    backing_store->begin("a", "")->put("x", {store::kind::folder, 0, {}});
    CHECK(backing_store->catalogue().empty());
    const auto revision = backing_store->begin("a", "")->commit();
    CHECK(backing_store->revision({"a", ""}) == revision);
    CHECK_THROWS_WITH(backing_store->begin("a", ""), doctest::Contains("out of turn"));
    CHECK(backing_store->begin("a", revision)->commit() != revision);
}

TEST_CASE("a lock goes to the caller that has waited, by any path to the store") {
    const folder base;
    const auto backing_store = open_sqlite_store(base / "store");
    std::filesystem::create_symlink("store", base / "alias");
    auto holder = backing_store->lock_for("a");
    const auto waiter = open_sqlite_store(base / "alias")->lock_for("a");
    REQUIRE(holder->try_take());
    CHECK_FALSE(waiter->try_take());
    CHECK(backing_store->lock_for("b")->try_take());
    holder.reset();
    CHECK_FALSE(backing_store->lock_for("a")->try_take());
    CHECK(waiter->try_take());
}
