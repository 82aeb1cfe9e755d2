"""The drop-in `ThreadPoolExecutor`. docs/executor.md has the protocol and why it cannot starve."""

from taskgroup._executor.executor import ThreadPoolExecutor
from taskgroup._executor.process import isolated

__all__ = ["ThreadPoolExecutor", "isolated"]
