#include "testing/shell.hpp"

using namespace testing;

// The program gets a mount namespace of its own, which needs root or sudo. So the engine, although it is on its usual
// socket, sees other files, as it would on another machine.
TEST_CASE("an engine that cannot see the workspace gets a copy, and its own folder at that path is left alone") {
    for (const std::string hide_channel : {"mount -t tmpfs none /dev/shm", ":"}) {
        CHECK(output_of("export ENGINE hide_channel='" + hide_channel + R"sh('; set -e
            mkdir -m 777 there; echo "the engine's" >there/f
            $( ((EUID)) && echo sudo -E env "PATH=$PATH") unshare --mount bash -ec '
                $hide_channel; mount -t tmpfs none there; mkdir there/only-here; echo ours | tee there/f >there/only-here/f; chown -R 1000 there
                for folder in there there/only-here; do
                    cofferdam run --engine $ENGINE --workspace $folder -c "cat f; echo changed >f" </dev/null; cat $folder/f
                done'
            cat there/f)sh") == "ours\nchanged\nours\nchanged\nthe engine's\n");
    }
}
