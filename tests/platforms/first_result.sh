# shellcheck shell=bash
# Takes an account with no subordinate ids from the wheel and an image archive to a first result on the oci engine, while
# the machine has neither Docker nor Podman. job.sh sources this as root.

mkdir /opt/hidden
mv /usr/bin/{docker,podman} /opt/hidden
trap 'mv /opt/hidden/* /usr/bin' EXIT

tools=/home/stranger/environment/bin
logged_in stranger $tools/pip install --quiet --no-index --no-deps /share/*.whl
said=$(logged_in stranger $tools/cofferdam run --engine oci -c true) || echo "$said"
[[ $said == *'image import'*'--archive FILE'* ]]
logged_in stranger $tools/cofferdam image import --engine oci --archive /opt/image.tar
logged_in stranger $tools/python -c '
import cofferdam

with cofferdam.Runner(engine="oci", timeout=180) as runner:
    assert runner.python("print(6 * 7)").stdout == "42\n"
    assert runner.python("b\"x\" * 2**28", memory="64m").limit_hit == "memory"
    with runner.sandbox(user="root", writable_root=True) as box:
        assert box.run("echo kept >/etc/kept").succeeded
        with box.fork() as branch:
            assert branch.run("cat /etc/kept").stdout == "kept\n"
'
