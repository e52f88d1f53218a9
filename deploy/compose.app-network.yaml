# Joins the app's own network instead of the host's. For Docker Desktop, where a container's
# 127.0.0.1 is not the host's. Start the app first, and see docs/containers.md.

x-app-network: &app-network
  # Compose rejects `networks` together with the `network_mode` of compose.yaml, but accepts a network's name here.
  network_mode: ${OTW_CHAT_APP_NETWORK:-opentraderworld_default}
  environment: &environment
    OTW_CHAT_APP_URL: ${OTW_CHAT_APP_URL:-http://core:8080/api/mcp}

services:
  telegram: *app-network
  slack: *app-network
  discord: *app-network
  admin:
    <<: *app-network
    # Only `run --service-ports` publishes the port, on the host's loopback, and only until that command ends.
    ports: ["127.0.0.1:${OTW_CHAT_CONSOLE_PORT:-8765}:${OTW_CHAT_CONSOLE_PORT:-8765}"]
    environment:
      <<: *environment
      OTW_CHAT_CONSOLE_COMMAND: docker compose run --rm --service-ports admin console
      OTW_CHAT_CONSOLE_PORT: ${OTW_CHAT_CONSOLE_PORT:-8765}
