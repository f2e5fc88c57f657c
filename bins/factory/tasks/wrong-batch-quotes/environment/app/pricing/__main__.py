import csv
import sys

from .quote import quote

with open(sys.argv[1], newline="") as file:
    for row in csv.DictReader(file):
        rush = row.get("rush") == "yes"
        print(row["order"], quote(row["customer"], int(row["net"]), row["zone"], rush))
