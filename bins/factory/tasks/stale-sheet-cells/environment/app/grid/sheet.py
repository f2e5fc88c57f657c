from .formula import CellError, evaluate
from .graph import Graph


class Sheet:
    """A cell holds a number or a formula ("=..."). An empty cell counts as 0."""

    def __init__(self):
        self.cells = {}
        self.results = {}
        self.graph = Graph()
        self.evaluations = 0

    def set(self, name, content):
        self.cells[name] = content
        for stale in self.graph.affected_by(name):
            self.results.pop(stale, None)

    def clear(self, name):
        self.cells.pop(name, None)
        for stale in self.graph.affected_by(name) & self.cells.keys():
            self.results.pop(stale, None)

    def get(self, name):
        """The cell's value, or the text of its error."""
        try:
            return self.read(name)
        except CellError as error:
            return str(error)

    def read(self, name):
        if name not in self.results:
            self.graph.note_read(name)
            content = self.cells.get(name, 0)
            if not isinstance(content, str):
                return content
            self.evaluations += 1
            try:
                with self.graph.evaluating(name):
                    self.results[name] = evaluate(content, self)
            except CellError as error:
                self.results[name] = error
        if isinstance(self.results[name], CellError):
            raise self.results[name]
        return self.results[name]
