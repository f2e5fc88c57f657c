from . import transport


class FetchError(Exception):
    def __init__(self, code):
        super().__init__(code)
        self.code = code


def fetch(path, timeout_ms=5000, retries=2, missing_ok=False):
    status, text = transport.send(path, timeout_ms / 1000, retries + 1)
    if status == 404 and missing_ok:
        return None
    if status >= 400:
        raise FetchError(status)
    return text
