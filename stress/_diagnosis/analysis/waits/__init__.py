"""Who could end each thread's wait: one function for each kind of thing that is waited for."""

from stress._diagnosis.analysis.waits.providers import Providers
from stress._diagnosis.analysis.waits.search import providers_of

__all__ = ["Providers", "providers_of"]
