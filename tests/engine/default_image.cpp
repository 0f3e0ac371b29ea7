#include "testing/rig.hpp"

using namespace testing;

namespace {

/// The start of a host script. `make NAME STEP...` builds an image. `$base`, `$built` and `$other` are free names,
/// whose images are removed at the end.
const std::string image_script = R"sh(
    set -e
    base=cofferdam-test:base-$$ built=cofferdam-test:built-$$ other=cofferdam-test:other-$$
    trap 'docker rmi $other $built $base >/dev/null 2>&1 || :' EXIT
    make() { printf '%s\n' "${@:2}" | docker build --force-rm -q -t $1 - >/dev/null; }
    id_of() { docker image inspect --format '{{.Id}}' $1; }
)sh";

request slow_script(std::string text) {
    return reused("set -e\n" + std::move(text)).timeout(120s);
}

} // namespace

TEST_CASE_FIXTURE(rig, "the default image has a UTF-8 locale, time zones and a terminal type without colours") {
    CHECK(run_stdout(reused("printf 'né€' | wc -m; TZ=Asia/Tokyo date -d @0 +%R; tput cols; tput colors")) ==
          "3\n09:00\n80\n-1\n");
    CHECK(run_stdout(reused("grep -o '/usr/lib/locale/.*' /proc/$$/maps; :")) == "/usr/lib/locale/locale-archive\n");
    CHECK(run_stdout(reused("printf é | wc -m; echo $TERM").env("LANG", "C").env("TERM", "xterm")) == "2\nxterm\n");
}

TEST_CASE_FIXTURE(rig, "a login shell keeps the image's PATH, or the request's") {
    CHECK(run_stdout(reused("bash -lc 'echo $PATH'; sh -lc 'echo $PATH'")) ==
          run_stdout(reused("echo $PATH; echo $PATH")));
    CHECK(run_stdout(reused("bash -lc 'echo $PATH'").env("PATH", "/opt/x:/usr/bin")) == "/opt/x:/usr/bin\n");
}

TEST_CASE_FIXTURE(rig, "pip installs a wheel into the home folder, or into a new virtual environment") {
    CHECK(run_stdout(slow_script(R"sh(
        mkdir x-1.dist-info; cd x-1.dist-info; touch RECORD
        printf 'Metadata-Version: 2.1\nName: x\nVersion: 1\n' >METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >WHEEL
        printf '[console_scripts]\nx-tool = x:main\n' >entry_points.txt
        cd ..; echo 'def main(): print(__file__.split("/lib/")[0])' >x.py
        python -m zipfile -c x-1-py3-none-any.whl x.py x-1.dist-info
        pip install -q ./x-1-py3-none-any.whl; x-tool
        python -m venv /tmp/v; . /tmp/v/bin/activate; pip install -q ./x-1-py3-none-any.whl; x-tool)sh")) ==
          "/home/agent/.local\n/tmp/v\n");
}

TEST_CASE_FIXTURE(rig, "npm runs scripts, and installs packages locally and globally") {
    CHECK(run_stdout(slow_script(R"sh(
        mkdir tool; printf '#!/usr/bin/env node\nconsole.log("ran")' >tool/main.js
        echo '{"name": "tool", "version": "1.0.0", "bin": "main.js"}' >tool/package.json
        echo '{"scripts": {"test": "tool"}}' >package.json
        npm pack -s ./tool; npm install -s --offline ./tool-1.0.0.tgz; npm test -s; npx tool; rm -r node_modules
        npm install -s -g ./tool; type -P tool; tool
        echo prefix=/tmp/own >~/.npmrc; npm install -s -g ./tool; ls /tmp/own/bin)sh")) ==
          "tool-1.0.0.tgz\nran\nran\n/home/agent/.local/bin/tool\nran\ntool\n");
}

TEST_CASE_FIXTURE(rig, "git commits, amends, merges, tags and rebases with no set-up") {
    CHECK(run_stdout(slow_script(R"sh(
        commit() { echo $2 >$1; git add $1; git commit -m $2; }
        {
            git init; commit a one; git commit --amend; git tag -a -m first v1
            git switch -c side; commit b two; git switch master; commit c three; git merge --edit side
            git revert --edit HEAD^; git switch side; commit a ours; git switch master; commit a theirs
            git switch side; git rebase -i master || { echo both >a; git add a; git rebase --continue; }
        } >&2
        git log --first-parent --format='%an %s'; git describe --abbrev=0)sh")) ==
          "agent ours\nagent theirs\nagent Revert \"three\"\nagent Merge branch 'side'\nagent three\nagent one\nv1\n");
}

TEST_CASE_FIXTURE(rig, "git's defaults give way to a user's settings and variables") {
    CHECK(run_stdout(slow_script(R"sh(
        git init -q; git config --global user.name me; git config user.email me@example.invalid
        git commit -q --allow-empty -m one; EDITOR="sed -i 's/one/a b/'" git commit -q --allow-empty --amend
        git log --format='%an %ae %s'
        on_terminal() { python -c 'import pty; pty.spawn(["git", "log", "--format=%s"])' | tr -d '\r'; }
        on_terminal; PAGER='tr a-z A-Z' on_terminal)sh")) == "me me@example.invalid a b\na b\nA B\n");
}

TEST_CASE("git trusts a workspace that another user owns") {
    const folder workspace;
    output_of("cd " + workspace.path() + R"( && docker run --rm --network none --user 0 -v "$PWD:/w" -w /w )" +
              std::string{default_image} + " git init -q repository");
    rig fixture;
    CHECK(fixture.run_stdout(fresh("cd repository; git status --short --branch").workspace(workspace.path())) ==
          "## No commits yet on master\n");
    output_of("as_root rm -r " + workspace / "repository");
}

TEST_CASE("image build keeps a base's settings, and needs neither Node nor root from it") {
    const auto done = shell(image_script + R"sh(
        make $base 'FROM cofferdam-sandbox' 'USER root' 'ENV PATH=/opt/conda/bin:/usr/bin:/bin LANG=C TERM=vt100' \
            'RUN rm $(PATH=/usr/local/bin:$PATH command -v node) && git config --system user.name base' \
            'USER nobody'
        cofferdam image build --base $base --image $built >&2
        cofferdam run --image $built -c 'bash -lc "echo \$PATH"; echo $LANG $TERM; git config user.name')sh");
    CHECK_MESSAGE(done.code == 0, done.err);
    CHECK(done.out == "/opt/conda/bin:/usr/bin:/bin:/home/agent/.local/bin:/home/agent/workspace/node_modules/.bin\n"
                      "C vt100\nbase\n");
}

TEST_CASE("image build says that a base without apt needs no build") {
    const auto done = shell(image_script + R"sh(
        mkdir bin; cp /bin/busybox bin/sh; tar -c bin | docker import - $base >/dev/null
        cofferdam image build --base $base --image $built)sh");
    CHECK(done.code != 0);
    CHECK_HAS(done.err, "--image takes any image unchanged");
}

TEST_CASE("image build replaces only an image that it made") {
    const auto done = shell(image_script + R"sh(
        build() { cofferdam image build --base cofferdam-sandbox --image $1 >&2; }
        build $built; build $built
        make $other "FROM $built" 'ENV A=1'
        before=$(id_of $other)
        build $other || echo refused
        test $(id_of $other) = $before

        # These are the steps of an image from version 0.1.
        make $base 'FROM cofferdam-sandbox' "RUN packages='bash bc ca-certificates curl gawk git gzip'" 'ENV A=1' \
            'USER 1000:1000' 'WORKDIR /home/agent/workspace' 'ENTRYPOINT []' 'CMD ["bash"]'
        before=$(id_of $base)
        build $base; docker rmi $before >/dev/null)sh");
    CHECK_MESSAGE(done.code == 0, done.err);
    CHECK(done.out == "refused\n");
    CHECK_HAS(done.err, "names an image that 'image build' did not make");
}
