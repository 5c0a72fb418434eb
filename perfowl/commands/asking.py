"""A short question to the attached phones, asked in the command's own process."""

import logging
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import anyio

if TYPE_CHECKING:
    from perfowl.chaos.runner import VirtualPhone

T = TypeVar("T")


def ask_phones(question: Callable[[], Awaitable[T]], virtual: "VirtualPhone | None") -> T:
    # pymobiledevice3 logs tracebacks for failures that it also raises.
    logging.disable(logging.CRITICAL)
    if virtual:
        os.environ.update(virtual.environment)
    return anyio.run(question, backend="asyncio")
