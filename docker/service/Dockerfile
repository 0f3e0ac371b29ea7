# The image of a replica of `cofferdam serve --listen` on Kubernetes. The build's folder must hold two static programs,
# `cofferdam` and `kubectl`. The base needs /bin/sh, and root certificates if the API bridge calls an HTTPS server.
ARG BASE=alpine:3
FROM ${BASE}
COPY cofferdam kubectl /usr/local/bin/
ENV HOME=/tmp PATH=/usr/local/bin:/usr/bin:/bin
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["cofferdam"]
