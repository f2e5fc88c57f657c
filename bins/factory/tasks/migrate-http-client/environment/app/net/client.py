from dataclasses import dataclass

from . import transport


class HTTPError(Exception):
    def __init__(self, response):
        super().__init__(response.status)
        self.response = response


@dataclass
class Response:
    status: int
    text: str

    def raise_for_status(self):
        if self.status >= 400:
            raise HTTPError(self)


def get(path, *, timeout=30.0, attempts=1):
    return Response(*transport.send(path, timeout, attempts))
