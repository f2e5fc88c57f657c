import gzip
import json
import random
import sys
from pathlib import Path

rand = random.Random(23).random
ORDERS = 9000
gateway, nodes, owed = [], ([], []), []


def payment(kind, status, cents, **fields):
    event = {"time": time, "event": f"e{int(rand() * 16**12):012x}", "kind": kind, **fields}
    if number > ORDERS * 0.7:
        event.update(status=status, amount=f"{cents // 100}.{cents % 100:02}")
    else:
        event.update(status=status, cents=cents)
    nodes[rand() < 0.5].append(json.dumps(event))
    if rand() < 0.03:
        nodes[rand() < 0.5].append(json.dumps({**event, "redelivered_by": "shipper"}))
    return cents if status == "ok" else 0


def checkout(cents, status, reply):
    request, charge = (f"{letter}{int(rand() * 16**10):010x}" for letter in "rc")
    if number > ORDERS * 0.4:
        fields = f'order_id="ord-{number + 10000}" total_cents={total} request_id="{request}"'
    else:
        fields = f"req={request} order=ORD-{number + 10000} total_cents={total}"
    gateway.append(f"{time} INFO checkout {fields}")
    gateway.append(f"{time} {'INFO' if reply == 200 else 'WARN'} upstream {request} -> {reply}")
    return charge, payment("capture", status, cents, request=request, charge=charge)


for number in range(ORDERS):
    time = f"2024-05-14T{number // 400:02}:{number % 400 * 9 // 60:02}:{number * 9 % 60:02}Z"
    total, roll, paid = 500 + int(rand() * 30000), rand(), 0
    if roll < 0.05:
        checkout(total, "declined", 504 if rand() < 0.5 else 402)
    elif roll < 0.055:
        charge, paid = checkout(total, "ok", 504)
        if rand() < 0.7:
            part = total if rand() < 0.6 else total // 3
            paid -= payment("refund", "ok" if rand() < 0.7 else "failed", part, charge=charge)
    for part in (total // 2, total - total // 2) if rand() < 0.1 else (total,):
        paid += checkout(part, "ok", 200)[1]
    if paid > total:
        owed.append(f"ORD-{number + 10000},{paid - total}")

if "--answer" in sys.argv:
    print("order,cents", *owed, sep="\n")
    sys.exit()
Path("incident").mkdir()
for name, lines in (("gateway", gateway), ("payments-a", nodes[0]), ("payments-b", nodes[1])):
    old, new = ("\n".join(part) + "\n" for part in (lines[:2501], lines[2501:]))
    Path(f"incident/{name}.log.1.gz").write_bytes(gzip.compress(old.encode(), 1, mtime=0))
    Path(f"incident/{name}.log").write_text(new)
