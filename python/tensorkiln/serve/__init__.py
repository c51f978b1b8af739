"""Serves models over HTTP, as an ASGI application. It needs the extra `serve`."""

from tensorkiln.serve._application import application
from tensorkiln.serve._requests import Limits

__all__ = ["Limits", "application"]
