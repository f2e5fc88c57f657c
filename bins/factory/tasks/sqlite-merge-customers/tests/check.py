import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

OLD, NEW = "2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z"
EAST = "2020-01-01T01:00:00+02:00"  # Earlier than OLD, though it sorts after it.
BEFORE = {
    "customers": [
        (1, "a", "A@example.com ", None, OLD, None),
        (2, "b", "b@example.com", "555 0101", EAST, 1),
        (3, "c", "a@example.com", "(555) 01-01", NEW, None),
        (4, "d", " ", "n/a", OLD, 3),
        (5, "e", " ", "n/a", OLD, None),
        (6, "f", None, "5550102", "2020-01-01T02:00:00+02:00", 1),
        (7, "g", None, "555-0102", OLD, 4),
        (8, "h", "5550102", None, OLD, 7),
    ],
    "orders": [(1, 1, 10), (2, 3, 10), (3, 4, 30), (4, 7, 40)],
    "subscriptions": [
        (1, "news", 1, OLD),
        (1, "tips", 0, OLD),
        (2, "news", 0, EAST),
        (3, "sale", 1, NEW),
        (3, "tips", 1, NEW),
        (6, "news", 1, "2020-01-01T02:00:00+02:00"),
        (7, "news", 0, OLD),
    ],
    "notes": [(1, "customer", 3, "x"), (2, "order", 3, "y")],
    "merged_customers": [(90, 1), (91, 5)],
}
C, S = BEFORE["customers"], BEFORE["subscriptions"]
AFTER = {
    "customers": [(*C[n - 1][:5], by) for n, by in ((2, None), (4, 2), (5, None), (6, 2), (8, 6))],
    "orders": [(1, 2, 10), (2, 2, 10), (3, 4, 30), (4, 6, 40)],
    "subscriptions": [(2, *S[0][1:]), (2, *S[3][1:]), (2, *S[4][1:]), (6, *S[6][1:])],
    "notes": [(1, "customer", 2, "x"), (2, "order", 3, "y")],
    "merged_customers": [(1, 2), (3, 2), (7, 6), (90, 2), (91, 5)],
}


def check(name, before, after, extra="", runs=1):
    with tempfile.TemporaryDirectory() as temp:
        db = sqlite3.connect(f"{temp}/shop.db")
        db.executescript("PRAGMA synchronous = OFF;" + Path("/tests/schema.sql").read_text())
        for table, rows in before.items():
            db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
        db.commit()
        db.executescript(extra)
        schema = set(db.execute("SELECT sql FROM sqlite_master"))
        db.close()
        for _ in range(runs):
            command = [sys.executable, "merge.py", f"{temp}/shop.db"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=30)
            assert bool(done.returncode) == bool(extra), f"{name}: {done}"
            db = sqlite3.connect(f"{temp}/shop.db")
            for table, want in after.items():
                got = db.execute(f"SELECT * FROM {table} ORDER BY 1, 2").fetchall()
                assert got == want, f"{name}: {table} has {got[:9]}, not {want[:9]}"
            assert set(db.execute("SELECT sql FROM sqlite_master")) == schema, "the schema changed"
            db.close()


check("merging", BEFORE, AFTER, runs=2)
FAIL = "CREATE TRIGGER t BEFORE DELETE ON customers BEGIN SELECT RAISE(ABORT, 'failed'); END"
check("a failure", BEFORE, BEFORE, FAIL)
chain = [(n, "x", f"{n // 2}@example.com", str((n + 1) // 2), OLD, None) for n in range(1, 5001)]
check("a long chain", {"customers": chain}, {"customers": chain[:1]})
