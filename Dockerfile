# An image of the host and one system, compiled ahead of time. `app` is the folder with system.toml:
#
#   docker build --build-context app=path/to/orders --tag orders .
#
# Only the manifest and the components are copied from it, so that secret files stay out of the
# image. Name anything else that the system reads: --build-arg EXTRA="ca.pem templates"

FROM rust:1.95-bookworm AS host
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --profile dist --locked --bin cotillion-host && cp target/dist/cotillion-host /usr/local/bin/

FROM host AS system
ARG EXTRA
WORKDIR /in
RUN --mount=from=app,target=/in \
    mkdir /app && cp -rL --parents system.toml $EXTRA /app && \
    find . \( -name '*.wasm' -o -name '*.wat' \) -exec cp -L --parents -t /app {} +
RUN cotillion-host compile /app/system.toml --cache-dir /var/cache/cotillion-host

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=host /usr/local/bin/cotillion-host /usr/local/bin/
COPY --from=system --chown=65532:65532 /app /app
COPY --from=system --chown=65532:65532 /var/cache/cotillion-host /var/cache/cotillion-host
ENV COTILLION_CACHE_DIR=/var/cache/cotillion-host
WORKDIR /app
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/cotillion-host"]
CMD ["run"]
