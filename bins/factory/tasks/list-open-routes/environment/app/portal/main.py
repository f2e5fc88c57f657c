from importlib import import_module

from .mounts import MOUNTS

ROUTES = {}
for prefix, name in MOUNTS.items():
    for (method, path), handler in import_module(f"portal.views.{name}").router.handlers.items():
        ROUTES[method, prefix + path] = handler


def handle(method, path, user=None):
    """Returns (status, body). `user` is None for a visitor who is not logged in."""
    handler = ROUTES.get((method, path))
    return handler(user) if handler else (404, "not found")
