# The image that delivers the guest to a pod. `cofferdam image guest` builds it, with the guest of that build.
FROM scratch
COPY guest /guest
USER 1000:1000
