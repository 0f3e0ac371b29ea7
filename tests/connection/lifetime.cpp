// A container's lifetime ends while it still has files that the host wants.

#include "testing/faults.hpp"

using namespace testing;

namespace {

/// The guest's own lifetime is a minute longer than the pool's. This client changes it to 1 s in the first frame, and
/// then makes the file `shortened`.
options with_short_lived_guest(const folder& client_folder) {
    client_folder.write("shorten", R"(#!/usr/bin/env python3
import os
head = os.read(0, 5)
setup = os.read(0, int.from_bytes(head[:4], "little"))
short = setup.replace((61 * 60_000).to_bytes(8, "little"), (1000).to_bytes(8, "little"))
if short != setup:
    open("shortened", "w").close()
os.write(1, head + short)
os.execvp("cat", ["cat"])
)");
    auto settings = with_client_script(client_folder, R"(run) exec docker "$@" < <(./shorten 2>/dev/null) ;;)");
    settings.copy_workspaces = true;
    return settings;
}

} // namespace

TEST_CASE("a run that outlasts its container's lifetime still gets its files") {
    const folder client_folder;
    const folder work;
    const folder copied;
    rig test{with_short_lived_guest(client_folder)};
    const auto done = test.run(fresh("echo work | tee made >/tmp/made; sleep 1.5")
                                   .workspace(work.path())
                                   .collect("/tmp/made")
                                   .copy_out("/tmp/made", copied.path()));
    REQUIRE(std::filesystem::exists(client_folder / "shortened"));
    CHECK_MESSAGE(!done->code, done->error);
    CHECK(done->files["/tmp/made"] == "work\n");
    CHECK(copied.read("made") == "work\n");
    CHECK(work.read("made") == "work\n");
}
