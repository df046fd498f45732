# From the root of the repository, with your program as ./worker:
#   docker build -f examples/Dockerfile -t worker:1 .
#   docker run -e LEAD_EXEC_ENDPOINT=postgres://app@db/app -e LEAD_EXEC_ROOM=worker worker:1
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN packaging/build-static.sh

FROM debian:bookworm-slim
COPY --from=build /src/target/dist/lead-exec /usr/local/bin/lead-exec
COPY worker /usr/local/bin/worker
RUN install -d -o 65534 /run/lead-exec
USER 65534
HEALTHCHECK CMD ["lead-exec", "check", "/run/lead-exec/state.json"]
# The exec form makes lead-exec PID 1: it reaps orphans and passes signals on.
ENTRYPOINT ["lead-exec", "--rejoin", "--state-file", "/run/lead-exec/state.json", "--"]
CMD ["/usr/local/bin/worker"]
