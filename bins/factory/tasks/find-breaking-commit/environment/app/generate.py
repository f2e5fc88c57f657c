import json
import os
import random
import subprocess

QUOTE = """import json
import sys

from weights import steps


def load(name):
    with open(name + ".json") as file:
        return json.load(file)


carrier = load("carriers")[load("zones")[sys.argv[2]]]
print(carrier["base"] + carrier["step"] * steps(int(sys.argv[1]), carrier))
"""
WEIGHTS = "def steps(grams, carrier):\n    return -(-grams // 500)\n"
BANDS = '    if carrier.get("banded"):\n        return grams // carrier["band"] + 1\n    return -('
rand = random.Random(3).random
carriers = {f"c{n:02}": {"base": 500, "step": 150, "band": 500} for n in range(12)}
zones = dict.fromkeys("north south east west isles alps coast city".split(), "c00")
files = {"quote.py": QUOTE, "weights.py": WEIGHTS}
NORTH = {21: "c01", 58: "c02", 101: "c01", 109: "c03", 127: "c02", 146: "c03"}
stream = ""
for number in range(160):
    other = f"c{4 + int(rand() * 8):02}"
    if rand() < 0.5 or number in NORTH:
        subject = "Refresh the zone table"
        zones[list(zones)[1 + int(rand() * 7)]] = other
        zones["north"] = NORTH.get(number, zones["north"])
    else:
        subject = "Refresh the carrier terms"
    carriers[other]["base"] += 10
    if number in (34, 41):
        subject = "Refresh the carrier terms"
        carriers["c01"]["step"] = 175 if number == 34 else 150
    if number == 52:
        subject = "Support carriers that charge by weight band"
        files["weights.py"] = WEIGHTS.replace("    return -(", BANDS)
    if number in (74, 86):
        subject = "Rename the weights module" if number == 74 else "Follow the module's new name"
        if number == 74:
            files["parcel.py"] = files.pop("weights.py")
        else:
            files["quote.py"] = QUOTE.replace("weights", "parcel")
    if number in (93, 113, 122):
        subject = "Refresh the carrier terms"
        carriers[{93: "c00", 113: "c03", 122: "c02"}[number]]["banded"] = True
    if number == 138:
        subject = "Round weights to the north's new tariff"
        carriers["c02"]["step"] = carriers["c03"]["step"] = 160
    files["zones.json"] = json.dumps(zones, indent=1) + "\n"
    files["carriers.json"] = json.dumps(carriers, indent=1) + "\n"
    stream += f"commit refs/heads/main\nmark :{number + 1}\n"
    stream += f"committer dev <> {1700000000 + number * 40000} +0000\n"
    stream += f"data {len(subject) + 1}\n{subject}\ndeleteall\n"
    for name, text in files.items():
        stream += f"M 100644 inline {name}\ndata {len(text)}\n{text}\n"
stream += "reset refs/tags/v1.0\nfrom :1\n"

env = {**os.environ, "GIT_DEFAULT_HASH": "sha1"}
git = ["git", "-C", "shipping"]
subprocess.run(["git", "init", "-q", "shipping"], check=True, env=env)
subprocess.run([*git, "symbolic-ref", "HEAD", "refs/heads/main"], check=True)
subprocess.run([*git, "fast-import", "--quiet"], input=stream.encode(), check=True)
subprocess.run([*git, "reset", "-q", "--hard"], check=True)
