from collections import defaultdict
from contextlib import contextmanager


class Graph:
    """Which formulas have read which cells."""

    def __init__(self):
        self.readers = defaultdict(set)
        self.active = []

    @contextmanager
    def evaluating(self, name):
        self.active.append(name)
        yield
        self.active.pop()

    def note_read(self, name):
        if self.active:
            self.readers[name].add(self.active[-1])

    def affected_by(self, name):
        found, queue = {name}, [name]
        while queue:
            for reader in self.readers.pop(queue.pop(), set()) - found:
                found.add(reader)
                queue.append(reader)
        return found
