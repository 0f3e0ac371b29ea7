#include "testing/shell.hpp"

using namespace testing;

namespace {

/// `ws` and `run` use one store.
std::string with_store(const std::string& script) {
    return output_of(R"(set -e
        ws() { cofferdam workspace "$1" --store db "${@:2}"; }
        run() { cofferdam run --engine $ENGINE --store db --tenant "$1" "${@:3}" -c "$2"; }
        )" + script);
}

} // namespace

TEST_CASE("import, list, snapshot, restore, fork, export, remove and collect") {
    CHECK(with_store(R"(
        mkdir -p in/d; head -c 900000 /dev/urandom >in/d/blob; ln -s /etc in/link; mkfifo in/pipe; touch in/$'a\nb'
        ws import --tenant a in 2>&1; rm in/pipe
        ws list --tenant a
        ws snapshot --tenant a v1
        run a 'rm -r d; echo 1 >new' --json | jq -c .sync
        ws fork --tenant a b
        ws restore --tenant a v1
        ws export --tenant a out; diff -r --no-dereference in out
        ws list --json | jq -c '[.tenant, .snapshot, .entries]'
        run b 'cat new'
        ws remove --tenant a; ws remove --tenant a --snapshot v1; ws collect; (($(stat -c %s db) < 200000)))") ==
          "cofferdam: warning: 'pipe' is a FIFO, a socket or a device, and is not stored\n4 created, 0 modified, 0 "
          "deleted\n"
          "file\t0\ta\\nb\nfolder\t0\td\nfile\t900000\td/blob\nlink\t4\tlink\t/etc\n"
          R"({"created":["new"],"modified":[],"deleted":["d","d/blob"],"skipped":[],"error":null}
["a",null,4]
["a","v1",4]
["b",null,3]
1
freed 900000 bytes
)");
}

TEST_CASE("an import adds to what is there, within the limits") {
    CHECK(with_store(R"(
        mkdir -p one/{d,e} two/e; touch one/{d/x,e/x} two/{d,e/y}
        ws import --tenant a one; ! ws import --tenant a two --max-workspace-files 3 2>&1
        ws import --tenant a two; ws list --tenant a | cut -f 3 | xargs)")
              .ends_with("1 created, 1 modified, 1 deleted\nd e e/x e/y\n"));
}

TEST_CASE("mistakes are named, and change nothing") {
    const auto log = with_store(R"sh(
        fails() { "$@" 2>&1 && exit 1; (($? == 125)); }
        fails ws list; test ! -e db
        mkdir in; echo 1 >in/f; ws import --tenant a in
        fails ws import --tenant a missing
        fails ws import --tenant a .
        fails ws import --tenant a in --store-folders in/folders; rmdir in/folders
        fails ws export --tenant a in
        fails ws export --tenant nobody out; test ! -e out
        fails cofferdam run --store db -c true
        fails run a true --workspace in
        fails run a 'seq 999 >big' --max-workspace-size 1k
        ws snapshot --tenant a early 2>&1
        run a 'wc -l <big')sh");
    for (const char* cause : {"no store 'db'", "'missing': No such file", "workspaces' own folder", "not empty",
                              "no workspace of 'nobody'", "holds the store", "so all changes were stored but big",
                              "needs --tenant", "not both", "limit of 1024 bytes", "\n999\n"}) {
        CHECK_HAS(log, cause);
    }
}

TEST_CASE("processes hold the workspace lock one at a time, with one folder or several") {
    CHECK(with_store(R"(
        for _ in {1..10}; do echo '{"script": "n=$(cat n); sleep .02; echo $((n + 1)) >n", "tenant": "a"}'; done >lines
        for place in one one two; do
            cofferdam batch --engine $ENGINE --isolation reuse --store db --store-folders $place lines >>results &
        done
        wait; run a 'cat n')") == "30\n");
}

TEST_CASE("killing the program during a sync loses nothing") {
    CHECK(with_store(R"(
        run a 'echo old >f'
        cofferdam run --engine $ENGINE --store db --tenant a -c 'rm f; for i in {1..8}; do head -c 16M /dev/urandom >$i; done' &
        until (($(stat -c %s db-wal 2>/dev/null || echo 0) > 1000000)); do kill -0 $!; done
        kill -KILL $!; wait $! || :
        [[ $(ws list --tenant a | cut -f 3 | xargs) =~ ^(f|1 2 3 4 5 6 7 8)$ ]]
        run a 'sha1sum *' >sums; ws export --tenant a out; cd out; sha1sum --quiet -c ../sums; echo *
        eventually none_left $!)") == "1 2 3 4 5 6 7 8\n");
}

TEST_CASE("after each way to exit, a copy of the store's file alone has every change") {
    CHECK(with_store(R"(
        copied() { rm -rf copy*; cp db copy; cofferdam workspace list --store copy --tenant a | cut -f3 | xargs; }
        run a 'touch 1'; copied
        echo '{"tenant": "a", "script": "touch 2"}' | cofferdam batch --store db >/dev/null; copied
        cofferdam run --store db --tenant a -c 'touch 3; echo up; sleep 60' >said &
        eventually test -s said; kill $!; wait $! || true; copied)") == "1\n1 2\n1 2 3\n");
}

TEST_CASE("a reader that keeps changes out of the store's file causes a warning") {
    CHECK_HAS(with_store(R"(
        run a 'touch 1'
        mkfifo queries; sqlite3 db <queries >rows &
        exec 3>queries; echo 'BEGIN; SELECT count(*) FROM trees;' >&3; eventually test -s rows
        run a 'touch 2' 2>&1; exec 3>&-; wait)"),
              "only in the store's -wal file");
}

TEST_CASE("hard links are named when they are stored, or copied back, as separate files") {
    CHECK(with_store(R"(
        mkdir in; echo 1 >in/a; ln in/a in/b; touch in/alone; ln in/alone outside
        ws import --tenant a in 2>&1 >/dev/null
        run a 'ln a c; echo 2 >d' --json | jq -c .sync.hard_links
        run a 'echo 3 >d' --json | jq -c .sync.hard_links
        run a 'ln d e' --isolation clean 2>&1)") ==
          "cofferdam: warning: these hard links are stored as separate files: a, b\n[\"a\",\"c\"]\nnull\n"
          "cofferdam: warning: these hard links have come back as separate files: d, e\n");
}
