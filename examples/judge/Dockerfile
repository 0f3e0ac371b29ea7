# The judge's image: the default one, with compilers for C and C++, and pytest. It has every language of a service's
# /run_code.
FROM cofferdam-sandbox:latest
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io g++ libc6-dev python3-pytest \
    && rm -rf /var/lib/apt/lists/*
USER 1000:1000
