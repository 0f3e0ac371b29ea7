# Nothing here replaces a setting of the base image, and every default gives way to a command's own settings.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
USER 0:0

# A base that already has every package needs no network. It is all one step, because each step takes seconds on some
# storage drivers.
RUN set -eu; \
    PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin; \
    packages='bash bc ca-certificates curl gawk git gzip jq procps python3 python3-pip python3-venv ripgrep sed tar tree tzdata unzip'; \
    if ! dpkg -s $packages >/dev/null 2>&1; then \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
            -o Dpkg::Options::=--force-unsafe-io $packages; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    # The node images give id 1000 to a user of their own.
    for user in 1000 agent; do \
        if name=$(getent passwd $user); then userdel --force "${name%%:*}"; fi; \
    done; \
    for group in 1000 agent; do \
        if name=$(getent group $group); then groupdel --force "${name%%:*}"; fi; \
    done; \
    groupadd --gid 1000 agent; \
    useradd --uid 1000 --gid 1000 --no-create-home --home-dir /home/agent --shell /bin/bash agent; \
    install -d -o agent -g agent /home/agent /home/agent/.cache /home/agent/workspace; \
    # A login shell keeps the PATH that it inherits.
    sed -i 's|^\( \+\)PATH="\(/usr/local/[a-z/:]*\)"$|\1PATH="${PATH:-\2}"|' /etc/profile; \
    # Every program loads the locale as it starts. From the archive that takes one file, and otherwise twelve.
    for locale in /usr/lib/locale/C.utf8 /usr/lib/locale/C.UTF-8; do \
        if [ -d $locale ] && ! localedef --list-archive 2>/dev/null | grep -qx C.utf8; then \
            localedef --add-to-archive $locale; \
        fi; \
    done; \
    command -v python >/dev/null || ln -sf "$(command -v python3)" /usr/local/bin/python; \
    # Without this marker pip installs outside a virtual environment: into ~/.local, if the root is read-only.
    rm -f /usr/lib/python3*/EXTERNALLY-MANAGED; \
    # npm has no such fallback, and a prefix in its settings would also apply to root in an image built on this one.
    npm=$(command -v npm || true); \
    if [ "$npm" = /usr/bin/npm ] || [ "$npm" = /usr/local/bin/npm ]; then \
        printf '%s\n' '#!/bin/sh' \
            '# Runs npm, with global packages in ~/.local if their usual folder is read-only.' \
            "npm=$npm" \
            'case " $* " in *" -g "* | *" --global "* | *" --location=global "* | " link "* | " ln "*)' \
            '    if [ ! -w /usr/local/lib ] && [ "$($npm config get prefix)" = /usr/local ]; then' \
            '        mkdir -p "$HOME/.local/lib" && export npm_config_prefix="$HOME/.local"' \
            '    fi' \
            'esac' \
            'exec $npm "$@"' >/usr/local/sbin/npm; \
        chmod 755 /usr/local/sbin/npm; \
    fi; \
    git_default() { git config --system --includes "$1" >/dev/null || git config --system "$1" "$2"; }; \
    git_default user.name agent; \
    git_default user.email "${EMAIL:-agent@sandbox.invalid}"; \
    git_default init.defaultBranch master; \
    # Git prefers these two settings to the variables, so they pass the variables on.
    git_default core.editor 'edit() { eval "${VISUAL:-${EDITOR:-:}} \"\$@\""; }; edit'; \
    git_default core.pager 'eval "${PAGER:-cat}"'; \
    git config --system --get-all safe.directory | grep -qxF '*' || git config --system --add safe.directory '*'

# Writable folders come last, so that a file in the workspace cannot stand in for a system tool.
ENV PATH=${PATH}:/home/agent/.local/bin:/home/agent/workspace/node_modules/.bin \
    LANG=${LANG:-C.UTF-8} \
    TERM=${TERM:-dumb}
USER 1000:1000
WORKDIR /home/agent/workspace
ENTRYPOINT []
CMD ["bash"]
