# The steps that `cofferdam image build --data` adds to those of Dockerfile. The packages are the distribution's, for its
# own python3.
USER 0:0
RUN set -eu; \
    PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin; \
    apt-get update; \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
        python3-ipython python3-jinja2 python3-matplotlib python3-numpy python3-pandas python3-tabulate; \
    rm -rf /var/lib/apt/lists/*
USER 1000:1000
