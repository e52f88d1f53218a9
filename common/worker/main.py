"""The entry point that the three worker files share."""

import asyncio
import gc
import logging
import resource
import signal
import sys

from common import __version__, health, markup
from common.adapter import PlatformAdapter
from common.errors import UserFacingError
from common.net.http import HttpClient
from common.secrets import redact_secrets
from common.state.database import Database, open_database
from common.worker.log_config import configure_logging
from common.worker.supervisor import Supervisor

log = logging.getLogger(__name__)
MIN_OPEN_FILES = 4096  # A busy binding holds about eight connections, and macOS starts a process at 256.
PARSER_LOAD_DELAY_SECONDS = 0.3  # By then the worker only waits for its platform or for a model.


def run_worker(adapter: PlatformAdapter) -> None:
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, MIN_OPEN_FILES)), hard_limit))
    try:
        configure_logging()
        with open_database() as database, database.paths.hold_worker_lock(adapter.name):
            health.write_heartbeat(
                database.paths, adapter.name, False
            )  # Replaces an earlier worker's status.
            gc.freeze()  # Imported objects live until exit, so no collection needs to scan them.
            log.info("The %s worker of otw-chat %s has started.", adapter.name, __version__)
            asyncio.run(_run_supervisor(database, adapter))
            log.info("The %s worker has stopped.", adapter.name)
    except UserFacingError as error:
        sys.exit(redact_secrets(str(error)))


async def _run_supervisor(database: Database, adapter: PlatformAdapter) -> None:
    async with HttpClient() as http:
        supervisor, loop = Supervisor(database, http, adapter), asyncio.get_running_loop()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(signal_number, supervisor.stop)
        loop.call_later(PARSER_LOAD_DELAY_SECONDS, markup.load_parser)
        await supervisor.run()
