import gzip
import json
import re
from decimal import Decimal
from pathlib import Path


def lines(pattern):
    for path in Path("incident").glob(pattern):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            yield from file


order_of, excess = {}, {}
for line in lines("gateway*"):
    if " checkout " in line:
        fields = dict(re.findall(r'(req|order|total)\w*="?([\w-]+)', line))
        order_of[fields["req"]] = fields["order"].upper()
        excess[fields["order"].upper()] = -int(fields["total"])
events = {event["event"]: event for event in map(json.loads, lines("payments*"))}.values()
order_of.update({e["charge"]: order_of[e["request"]] for e in events if e["kind"] == "capture"})
for event in events:
    if event["status"] == "ok":
        cents = event["cents"] if "cents" in event else int(Decimal(event["amount"]) * 100)
        excess[order_of[event["charge"]]] += cents if event["kind"] == "capture" else -cents
rows = [f"{order},{cents}\n" for order, cents in excess.items() if cents > 0]
Path("overcharged.csv").write_text("order,cents\n" + "".join(rows))
