ARG BASE=node:22-bookworm-slim
FROM ${BASE}

# A base that already has every package needs no network.
RUN set -eu; \
    packages='bash bc ca-certificates curl gawk git gzip jq procps python3 ripgrep sed tar tree unzip'; \
    if ! dpkg -s $packages >/dev/null 2>&1; then \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $packages; \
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
    install -d -o agent -g agent /home/agent /home/agent/.cache /home/agent/workspace

# Writable folders come last, so that a file in the workspace cannot stand in for a system tool.
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/home/agent/.local/bin:/home/agent/workspace/node_modules/.bin
USER 1000:1000
WORKDIR /home/agent/workspace
ENTRYPOINT []
CMD ["bash"]
