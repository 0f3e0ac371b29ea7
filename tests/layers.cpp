// Includes follow the table in docs/architecture.md.

#include "testing/shell.hpp"

using namespace testing;

namespace {

/// Prints each include of a folder that is not further down the table.
std::string upward_includes(const std::string& sources) {
    return output_of("cd '" + sources + R"sh(' && awk '
        FNR == NR { if (split($0, cell, "`") > 2 && cell[1] == "| ") rank[cell[2]] = NR; next }
        FNR == 1 { split(FILENAME, path, "/"); own = path[1]; if (!(own in rank)) print FILENAME ": no such layer" }
        /^#include "[a-z_]+\// {
            split($2, used, /["\/]/)
            if (!(used[2] in rank) || rank[used[2]] < rank[own] || (used[2] == "guest" && own != "guest"))
                print FILENAME ": " $2
        }' ')sh" SOURCE_FOLDER "/docs/architecture.md' $(find * -name '*.[ch]pp')");
}

} // namespace

TEST_CASE("each folder includes only those below it") {
    CHECK(upward_includes(SOURCE_FOLDER "/src") == "");

    const folder wrong;
    std::filesystem::create_directory(wrong / "connection");
    wrong.write("connection/a.cpp", "#include \"engine/engine.hpp\"\n#include \"pool/pool.hpp\"\n");
    CHECK(upward_includes(wrong.path()) == "connection/a.cpp: \"pool/pool.hpp\"\n");
}

TEST_CASE("the guest has no Boost, and the public headers no private dependency") {
    const auto found = [](const std::string& search) { return shell("cd '" SOURCE_FOLDER "' && grep -rE " + search); };
    for (const char* search : {"'#include <(boost|cofferdam)/' src/filetree src/guest src/protocol",
                               "'#include (\"|<(boost/process|spdlog|sqlite|openssl))' include",
                               "'#include <boost/beast' include | grep -v core/role.hpp",
                               "'#include <boost/json' include --exclude=tools.hpp"}) {
        const auto done = found(search);
        CHECK_MESSAGE(done.code == 1, done.out, done.err);
    }
}
