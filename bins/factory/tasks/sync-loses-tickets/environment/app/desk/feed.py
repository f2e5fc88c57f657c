from . import cursors

FIELDS = ("id", "title", "updated_at")


class Feed:
    def __init__(self, store):
        self.store = store

    def page(self, cursor, limit):
        """Public tickets saved since `cursor` (None: since the beginning), oldest first.

        Clients ask again with the reply's "cursor": at once while "more" is true, else later.
        """
        rows = self.store.changed_after(cursors.position(cursor), limit)
        rows = [row for row in rows if not row["private"]]
        return {
            "items": [{field: row[field] for field in FIELDS} for row in rows],
            "cursor": cursors.after(rows[-1]) if rows else cursor,
            "more": len(rows) == limit,
        }
