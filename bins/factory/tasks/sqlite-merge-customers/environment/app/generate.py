import sqlite3
from pathlib import Path

db = sqlite3.connect("sample.db")
db.executescript("PRAGMA synchronous = OFF;" + Path("schema.sql").read_text())
for n in range(1, 61):
    email = f"{'Guest' if n % 4 else ' guest'}{n % 45}@example.com" if n % 7 else ""
    phone = f"555{'-' if n % 2 else ' '}01{n % 52:02}" if n % 3 else None
    time = f"2023-03-{1 + n * 11 % 28:02}T10:00:00{'Z' if n % 5 else '+02:00'}"
    row = (n, f"Guest {n}", email, phone, time, n // 2 if n % 6 == 0 else None)
    db.execute("INSERT INTO customers VALUES (?, ?, ?, ?, ?, ?)", row)
    db.execute("INSERT INTO orders VALUES (?, ?, ?)", (n, 1 + n * 7 % 60, n * 130))
    db.execute("INSERT INTO subscriptions VALUES (?, 'news', ?, ?)", (n, n % 2, time))
    db.execute("INSERT INTO notes VALUES (?, ?, ?, 'Called')", (n, ("order", "customer")[n % 2], n))
db.commit()
