import re
import sqlite3
import sys

db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("BEGIN IMMEDIATE")
rows = db.execute(
    "SELECT id, email, phone FROM customers ORDER BY datetime(created_at), id"
).fetchall()
parent, first = list(range(len(rows))), {}


def root(index):
    while parent[index] != index:
        parent[index] = parent[parent[index]]
        index = parent[index]
    return index


for index, (_, email, phone) in enumerate(rows):
    for key in enumerate([(email or "").strip().lower(), re.sub(r"\D", "", phone or "")]):
        if key[1]:
            older, newer = sorted([root(index), root(first.setdefault(key, index))])
            parent[newer] = older
moves = {row[0]: rows[root(n)][0] for n, row in enumerate(rows) if root(n) != n}

db.create_function("survivor", 1, lambda id: moves.get(id, id))
db.execute("UPDATE orders SET customer_id = survivor(customer_id)")
db.execute("UPDATE notes SET subject_id = survivor(subject_id) WHERE subject = 'customer'")
db.execute("UPDATE customers SET referred_by = nullif(survivor(referred_by), id)")
db.execute("UPDATE merged_customers SET new_id = survivor(new_id)")
db.executemany("INSERT INTO merged_customers VALUES (?, ?)", moves.items())
subscriptions = db.execute(
    "SELECT * FROM subscriptions ORDER BY datetime(changed_at), subscribed DESC"
).fetchall()
db.execute("DELETE FROM subscriptions")
db.executemany("REPLACE INTO subscriptions VALUES (survivor(?), ?, ?, ?)", subscriptions)
db.execute("DELETE FROM customers WHERE id != survivor(id)")
db.execute("COMMIT")
