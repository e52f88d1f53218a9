"""Every chat message, one module per area. After a change, run `./run translate`."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module

from common.i18n import MessageTemplate


def iter_templates() -> Iterator[tuple[str, MessageTemplate]]:
    """Yield each declared template with its name, such as summary.TITLE or summary.POSITIONS.long."""
    for module in pkgutil.iter_modules(__path__):
        for name, value in vars(import_module(f"{__name__}.{module.name}")).items():
            if isinstance(value, MessageTemplate):
                yield f"{module.name}.{name}", value
            elif isinstance(value, dict) and name.isupper():
                yield from ((f"{module.name}.{name}.{key}", template) for key, template in value.items())
