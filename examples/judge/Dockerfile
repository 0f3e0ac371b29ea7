# The judge's image: the default one, with a C compiler.
FROM cofferdam-sandbox:latest
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
USER 1000:1000
