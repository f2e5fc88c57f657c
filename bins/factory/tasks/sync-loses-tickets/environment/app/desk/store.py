import sqlite3

SCHEMA = "CREATE TABLE tickets (id INTEGER PRIMARY KEY, title, private, updated_at)"


class Store:
    def __init__(self, clock):
        self.clock = clock
        self.db = sqlite3.connect(":memory:")
        self.db.row_factory = sqlite3.Row
        self.db.execute(SCHEMA)

    def save(self, id, title, private=False):
        row = (id, title, private, int(self.clock()))
        self.db.execute("REPLACE INTO tickets VALUES (?, ?, ?, ?)", row)

    def changed_after(self, position, limit):
        query = "SELECT * FROM tickets WHERE updated_at > ? ORDER BY updated_at LIMIT ?"
        return self.db.execute(query, (position, limit)).fetchall()
