// A full disk. It needs root or sudo, to mount a small one.

#include "testing/faults.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

using namespace testing;

namespace {

class small_disk : public folder {
public:
    explicit small_disk(const std::string& size = "2m") {
        output_of("as_root mount -t tmpfs -o mode=777,size=" + size + " none " + path());
    }
    ~small_disk() { CHECK(shell("as_root umount " + path()).code == 0); }

    void fill() const { CHECK_HAS(shell("cat /dev/zero >" + *this / "ballast").err, "No space left"); }
    void make_room() const { std::filesystem::remove(*this / "ballast"); }
};

request in(const std::shared_ptr<workspaces>& files, std::string script) {
    return reused(std::move(script)).tenant("a").stored_workspace(files);
}

} // namespace

TEST_CASE("a sync to a full disk fails, loses nothing, and is made up for") {
    const small_disk disk;
    const folder base;
    recovery_rig test_rig;
    {
        const auto backing_store = open_sqlite_store(disk / "store");
        const auto files =
            std::make_shared<workspaces>(test_rig.context.get_executor(), backing_store, base / "folders");
        test_rig.run_stdout(in(files, "touch old"));
        disk.fill();
        const auto done = test_rig.run(in(files, "rm old; head -c 300000 /dev/urandom | tee new | md5sum"));
        CHECK(done->code == errc::sync_failed);
        CHECK(done->exit_code == 0);
        CHECK_HAS(done->error, "full");
        CHECK(backing_store->list({"a", ""}).contains("old"));

        disk.make_room();
        CHECK(join(test_rig.run(in(files, "true"))->sync.value().created) == "new");
        std::filesystem::remove_all(files->folder_of("a"));
        CHECK(test_rig.run_stdout(in(files, "test ! -e old && md5sum <new")) == done->out.data);
    }
    test_rig.check_recovered();
    CHECK(output_of("sqlite3 " + disk / "store" + " 'PRAGMA integrity_check'") == "ok\n");
}

TEST_CASE("no command runs on files that a full disk has cut short") {
    const small_disk disk;
    const folder base;
    recovery_rig test_rig;
    {
        const auto files = std::make_shared<workspaces>(test_rig.context.get_executor(),
                                                        open_sqlite_store(base / "store"), disk / "all");
        const auto sum = test_rig.run_stdout(in(files, "head -c 300000 /dev/urandom | tee data | md5sum"));
        std::filesystem::remove_all(files->folder_of("a"));
        disk.fill();
        const auto done = test_rig.run(in(files, "true"));
        CHECK(done->code == errc::store_failed);
        CHECK_HAS(done->error, "No space left");
        CHECK_FALSE(done->sandboxed);

        disk.make_room();
        CHECK(test_rig.run_stdout(in(files, "md5sum <data")) == sum);
    }
    test_rig.check_recovered();
}

TEST_CASE("a full disk under the audit log starts nothing, spares what runs, and leaves whole records") {
    const small_disk disk;
    const folder work;
    auto settings = test_options();
    settings.policy.audit_log = disk / "audit";
    recovery_rig test_rig{settings};
    // Too long for what is left of a page.
    const std::string tenant(8000, 't');
    const auto running =
        test_rig.begin(fresh("touch up; until [ -e go ]; do sleep .01; done").workspace(work.path()).tenant(tenant));
    test_rig.until_exists(work / "up");
    disk.fill();
    work.write("go", "");
    CHECK(test_rig.finish(running)->succeeded());
    CHECK_HAS(running->warning, "audit log cannot be written");

    const auto refused = test_rig.run(fresh("touch ran").workspace(work.path()).tenant(tenant));
    CHECK(refused->code == errc::audit_failed);
    CHECK_HAS(refused->error, "No space left");
    CHECK_FALSE(std::filesystem::exists(work / "ran"));

    disk.make_room();
    test_rig.check_recovered();
    CHECK(output_of("jq -j '.event[:1]' " + disk / "audit") == "doddo");
}

TEST_CASE("on a disk with no room at all, a store can be read, and remove and collect free the room") {
    const small_disk disk{"40m"};
    CHECK(output_of("set -e; disk=" + disk.path() + R"sh(
        ws() { cofferdam workspace "$1" --store $disk/db "${@:2}"; }
        fill() { ! cat /dev/zero >>$disk/ballast 2>/dev/null; }
        mkdir large small live
        head -c 6M /dev/urandom >large/f; head -c 3M /dev/urandom | split -b 1k -a 3 - small/; head -c 2M /dev/urandom >live/f
        for name in large small live; do ws import --tenant $name $name >/dev/null; done
        ws remove --tenant small
        fill; ws list | cut -f1 | xargs
        fill; ws remove --tenant large
        fill; ws collect
        (($(stat -c %s $disk/db) < 2500000))
        fill; ws export --tenant live back; cmp live/f back/f
        rm $disk/ballast; sqlite3 $disk/db 'PRAGMA integrity_check')sh") == "large live\nfreed 9437184 bytes\nok\n");
}
