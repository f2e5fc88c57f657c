import csv
from datetime import datetime, timezone
from pathlib import Path


def rows(name):
    with open(f"export/{name}.csv", newline="") as file:
        return list(csv.DictReader(file))


def time(event):
    return datetime.fromisoformat(event["effective"])


moment = datetime(2024, 7, 1, tzinfo=timezone.utc)
events = [event for event in rows("events") if event["state"] != "void" and time(event) <= moment]
plan = {event["account"]: event["plan"] for event in sorted(events, key=time)}
paid = {row["plan"] for row in rows("plans") if int(row["monthly_cents"])}
customers = [row["account"] for row in rows("accounts") if row["kind"] == "customer"]
Path("answer.txt").write_text(f"{sum(plan.get(account) in paid for account in customers)}\n")
