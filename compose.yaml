# docker compose run --rm admin setup     any otw-chat command
# docker compose up -d [PLATFORM]         all three workers, or one
# See docs/containers.md.

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-base: &base
  BASE: ${OTW_CHAT_BASE_IMAGE:-python:3.15-slim}

x-hardened: &hardened
  # The app listens on the host's loopback. On Docker Desktop, add deploy/compose.app-network.yaml.
  network_mode: host
  # Named volumes: SQLite's write-ahead log is unsafe on a Docker Desktop bind mount.
  volumes:
    - state:/state
    - key:/key
  environment:
    # The commands that messages advise.
    OTW_CHAT_COMMAND: docker compose run --rm admin
    OTW_CHAT_START_COMMAND: docker compose up -d
    # Each of the others is passed on only when it is set, in the shell or in .env.
    HTTPS_PROXY:
    NO_PROXY:
    OTW_CHAT_APP_URL:
    OTW_CHAT_DISCORD_API:
    OTW_CHAT_LOG_LEVEL:
    OTW_CHAT_SLACK_API:
    OTW_CHAT_TELEGRAM_API:
    TZ:
  read_only: true
  tmpfs: ["/tmp:size=32m,mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 256m
  pids_limit: 192  # discord.py runs a heartbeat thread for each of up to 100 bots, and DNS uses up to 32.
  ulimits: {core: 0}  # A core file would contain the secrets.
  init: true  # As PID 1, Python would ignore a SIGTERM that arrives during its startup.

x-worker: &worker
  <<: *hardened
  restart: unless-stopped
  stop_grace_period: 5s
  logging:
    driver: json-file
    options: {max-size: 5m, max-file: "3"}

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 2
  start_period: 20s

services:
  telegram:
    <<: *worker
    build: {<<: *build, args: {<<: *base, PLATFORM: telegram}}
    command: [python, -m, telegram_worker]
    healthcheck: {<<: *health, test: [CMD, python, -m, common.health, telegram]}

  slack:
    <<: *worker
    build: {<<: *build, args: {<<: *base, PLATFORM: slack}}
    command: [python, -m, slack_worker]
    healthcheck: {<<: *health, test: [CMD, python, -m, common.health, slack]}

  discord:
    <<: *worker
    build: {<<: *build, args: {<<: *base, PLATFORM: discord}}
    command: [python, -m, discord_worker]
    healthcheck: {<<: *health, test: [CMD, python, -m, common.health, discord]}

  admin:
    <<: *hardened
    profiles: [admin]  # So that `up` does not start it.
    build: {<<: *build, args: {<<: *base, PLATFORM: admin}}
    entrypoint: [otw-chat]
    logging: {driver: none}  # Its output contains pairing codes and backups.

volumes:
  state:
  key:
