from functools import wraps


class Router:
    def __init__(self, guard=None):
        self.guard = guard
        self.handlers = {}

    def route(self, method, path):
        def register(handler):
            self.handlers[method, path] = self.guard(handler) if self.guard else handler
            return handler

        return register


def login_required(handler):
    @wraps(handler)
    def guarded(user):
        return handler(user) if user else (401, "log in first")

    return guarded


def role(name=None):
    def decorate(handler):
        @wraps(handler)
        def guarded(user):
            roles = user["roles"] if user else []
            return handler(user) if name is None or name in roles else (403, "forbidden")

        return guarded

    return decorate


def audited(handler):
    handler.audited = True
    return handler
