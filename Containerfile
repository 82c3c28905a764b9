# Both images must be Debian or Ubuntu, and the builder's C library must not be the newer one.
ARG BUILDER_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILDER_IMAGE} AS builder
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package soakloop

FROM ${RUNTIME_IMAGE}
# Scenarios need a shell, and the embedded cluster is downloaded over HTTPS. tini reaps the processes
# that a run leaves to process 1.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bash ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 --user-group --shell /bin/bash soak
COPY --from=builder /source/target/release/soakloop /usr/local/bin/soakloop
# Kubernetes can verify runAsNonRoot only for a numeric user.
USER 10001:10001
WORKDIR /home/soak
ENTRYPOINT ["tini", "--", "soakloop"]
CMD ["--help"]
