# scripts/package builds this. Its context holds rootfs/: the two static programs in usr/bin, the
# licence, the file that tells this toolkit from others of its name, and a tmp that anyone can write,
# because system-upgrade-controller's pods get no volume there. There is no CA bundle: the programs
# use TLS only with the API server, whose CA each pod gets.
FROM scratch

ARG VERSION
ARG COMMIT
LABEL org.opencontainers.image.title="Harvester upgrade manager and toolkit" \
      org.opencontainers.image.source="https://github.com/harvester/upgrade-manager" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$COMMIT"

COPY rootfs/ /
ENV PATH=/usr/bin

# system-upgrade-controller's pods take the image's user, and work on the host. Every pod that can
# do without root names its own user.
USER 0:0
CMD ["upgrade-toolkit"]
