# An image in the shape of a SWE-bench task: it runs as root, has no user 1000, keeps a git repository in /testbed, and
# has a Python environment that /root/.bashrc activates. The repository's test fails.
FROM cofferdam-sandbox:latest
USER root
RUN userdel agent && rm -rf /home/agent \
    && python3 -m venv /opt/testbed \
    && echo 'source /opt/testbed/bin/activate' >/root/.bashrc
WORKDIR /testbed
COPY testbed/ ./
RUN git init --quiet && git add . && git commit --quiet --message 'Add prices'
