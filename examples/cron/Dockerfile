# From the root of the repository, with what your jobs need added:
#   docker build -f examples/cron/Dockerfile -t shop-cron:1 .
#   docker run --read-only --stop-timeout 7200 -e LEAD_EXEC_ENDPOINT=postgres://app@db/app shop-cron:1
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN packaging/build-static.sh

# CRON_TZ needs tzdata, and the jobs need a shell. This image has both.
FROM debian:bookworm-slim
COPY --from=build /src/target/dist/lead-exec /usr/local/bin/lead-exec
COPY examples/cron/crontab /etc/shop/crontab
USER 65534
# Any user can write to /dev/shm, even in a read-only container.
HEALTHCHECK CMD ["lead-exec", "check", "/dev/shm/lead-exec.json"]
ENTRYPOINT ["lead-exec", "cron", "--room", "shop", "--state-file", "/dev/shm/lead-exec.json", "/etc/shop/crontab"]
