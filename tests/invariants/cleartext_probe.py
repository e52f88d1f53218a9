"""Print each client's error for an http:// URL with a public address. It runs only without a network."""

import asyncio
import os
import socket
import sys
from pathlib import Path

from common.errors import UserFacingError
from common.mcp import McpClient
from common.net.http import HttpClient, resolve_platform_origin
from common.providers import ModelClient
from common.providers.types import ModelEndpoint

HOSTS = ("11.22.33.44", "[2a00::1]", "[::ffff:11.22.33.44]")


def forbid_connections(event, arguments):
    if event == "socket.connect":
        sys.exit(f"A connection to {arguments[1]} was tried.")


async def main():
    async with HttpClient() as http:
        for host in HOSTS:
            os.environ["OTW_CHAT_TELEGRAM_API"] = url = f"http://{host}"
            for attempt in (
                McpClient(http, f"{url}/api/mcp", "otw_mcp_0").list_tools(),
                ModelClient(http).list_models(ModelEndpoint("main", "openai", f"{url}/v1", "sk-0", "small")),
                resolve_platform_origin("telegram", url),
            ):
                try:
                    await attempt
                except UserFacingError as error:
                    print(error)


if __name__ == "__main__":
    if Path("/proc/net/route").read_text().count("\n") > 1 or len(socket.if_nameindex()) > 1:
        sys.exit("This runs only in a network namespace that has nothing but loopback.")
    sys.addaudithook(forbid_connections)
    asyncio.run(main())
