# SPDX-License-Identifier: MIT
# pgstall as a sidecar of a server that runs in the container db:
#
#   podman build -t pgstall .
#   podman run --pid=container:db -p 9753:9753 --read-only --cap-drop=ALL \
#       --cap-add=BPF,PERFMON,SYS_PTRACE,DAC_READ_SEARCH,CHECKPOINT_RESTORE,SYS_ADMIN,SYS_NICE \
#       --security-opt=label=disable --security-opt=apparmor=unconfined pgstall
#
# Both need root, since the kernel lets no user namespace trace. Start db with --init: a postmaster
# that is process 1 takes the death of any orphan for a crash. docs/install.md has Kubernetes.

ARG BASE=debian:12-slim

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /src
COPY . .
RUN make deb

FROM $BASE
COPY --from=build /src/build/deb/pgstall_*.deb /tmp/
# The package would otherwise bring all of systemd, only to make a user.
RUN apt-get update && \
    apt-get install -y --no-install-recommends systemd-standalone-sysusers libpq5 /tmp/pgstall_*.deb && \
    rm -rf /tmp/*.deb /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
ENV LANG=C.UTF-8
EXPOSE 9753
ENTRYPOINT ["pgstall"]
CMD ["serve", "--listen", "0.0.0.0:9753"]
