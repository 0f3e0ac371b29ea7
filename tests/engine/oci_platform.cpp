// What the oci engine makes of a machine's cgroups and subordinate ids.

#include "engine/oci/platform.hpp"
#include "testing/shell.hpp"

using namespace testing;
using namespace cofferdam::oci;

TEST_CASE("an account's largest range of subordinate ids is taken, by its name or its id") {
    const std::string ranges = "other:1:99999\nme:100:65536\nbroken\nme:x:y\n1500:200000:70000\r\nfew:5:10\n";
    CHECK(find_subordinate_range(ranges, "me", "7") == "100:65536");
    CHECK(find_subordinate_range(ranges, "me", "1500") == "200000:70000");
    CHECK(find_subordinate_range(ranges, "few", "7") == "");
    CHECK(find_subordinate_range(ranges, "m", "150") == "");
}

TEST_CASE("on cgroup v1, the controllers are those that are mounted") {
    const folder mount;
    output_of("cd " + mount.path() +
              "; mkdir cpu memory blkio unified; touch {cpu,memory,blkio}/tasks cpu/cpu.cfs_quota_us");
    const auto plan = plan_cgroups(mount.path(), "", true);
    CHECK(plan.manager == cgroup_plan::driver::helper);
    CHECK((plan.controllers == std::set<std::string>{"cpu", "memory"}));

    mount.write("memory/memory.memsw.limit_in_bytes", "");
    const auto for_runc = plan_cgroups(mount.path(), "", false);
    CHECK(for_runc.is_up_to_runtime());
    CHECK((for_runc.controllers == std::set<std::string>{"blkio", "cpu", "memory", "swap"}));
}

TEST_CASE("on cgroup v2, containers go below the highest cgroup that the account may write to") {
    const folder mount;
    output_of("cd " + mount.path() + R"(; mkdir -p user/own/app; touch user/own/{,app/}cgroup.procs
        echo cpu memory pids >cgroup.controllers; echo pids >user/own/cgroup.controllers)");
    const auto plan = plan_cgroups(mount.path(), "0::/user/own/app/leaf\n", true);
    CHECK(plan.folders_for("name") == std::vector{mount / "user/own/cofferdam/name"});
    CHECK(plan.controllers == std::set<std::string>{"pids"});
    CHECK(plan_cgroups(mount.path(), "0::/elsewhere\n", true).controllers.empty());
}
