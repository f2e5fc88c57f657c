import csv
import random
import sys
from datetime import datetime, timedelta, timezone

rand = random.Random(2).random
PLANS = ["starter", "team", "free-plus", "free", "trial", "team-nonprofit", ""]
NOTES = ["", "", "by phone", 'asked for "team", twice', "see ticket,\nsecond line"]
MOMENT = datetime(2024, 7, 1, tzinfo=timezone.utc)
accounts, events, count = [], [], 0
for number in range(2500):
    account, kind = f"A{number:04}", "internal" if rand() < 0.04 else "customer"
    zone = timezone(timedelta(hours=int(rand() * 20) - 9))
    accounts.append([account, kind])
    time, paying = MOMENT - timedelta(hours=int(rand() * 500), minutes=30), False
    for _ in range(1 + int(rand() * 6)):
        plan, state = int(rand() * 7), "void" if rand() < 0.08 else "posted"
        effective = time.astimezone(zone).isoformat()
        events.append([account, NOTES[int(rand() * 5)], PLANS[plan], effective, state])
        if state == "posted" and time < MOMENT:
            paying = plan < 3
        time += timedelta(hours=1 + int(rand() * 200))
    count += paying and kind == "customer"

if "--answer" in sys.argv:
    print(count)
    sys.exit()
events.sort(key=lambda _: rand())
for name, rows in (
    ("accounts", [["account", "kind"], *accounts]),
    ("events", [["account", "note", "plan", "effective", "state"], *events]),
):
    with open(f"export/{name}.csv", "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
