"""Starts the processes that work on untrusted content: a query's sandbox, and an attachment's parser."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakKeyDictionary

_IMPORT_ROOT = Path(__file__).parents[1]
# Each has a memory limit of its own, but two at their limits would exceed that of the worker's container.
_locks_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


@asynccontextmanager
async def open_child_process(
    module: str, *arguments: str, max_line_bytes: int = 2**16
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run `module` with piped standard input and output, after any earlier child process has ended.

    The end of the block closes its input and waits for it. An exception kills it first.
    """
    async with _locks_by_loop.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", module, *arguments),
            cwd=_IMPORT_ROOT,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,  # A library's error may quote the content.
            limit=max_line_bytes,
        )
        try:
            yield process
        except BaseException:
            with suppress(ProcessLookupError):
                process.kill()
            raise
        finally:
            await process.communicate(b"")
