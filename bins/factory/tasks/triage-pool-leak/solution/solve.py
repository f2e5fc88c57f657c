from datetime import datetime, timezone
from pathlib import Path

outages, requests = [], {}
for host in Path("incident").iterdir():
    held, first = {}, None
    for path in sorted(host.iterdir(), key=lambda path: -int(path.name[11:] or 0)):
        for line in path.read_text().splitlines():
            fields = dict(word.split("=") for word in line.split() if "=" in word)
            if " listening " in line:
                held = {}
            elif " http " in line:
                requests.setdefault(fields["req"], {}).update(fields)
            elif " acquire " in line:
                held[fields["conn"]] = fields["req"]
            elif "conn" in fields:
                del held[fields["conn"]]
            elif not first:
                first = datetime.fromisoformat(line.split()[0]).astimezone(timezone.utc)
                outages.append((first, host.name, set(held.values()), held))
time, host, held_then, held_at_exit = min(outages)
leaked = sorted(held_then & set(held_at_exit.values()))
((route, status),) = {(requests[id]["route"], requests[id]["status"]) for id in leaked}
head = f"host: {host}\ntime: {time:%Y-%m-%dT%H:%M:%S}Z\nroute: {route}\nstatus: {status}\n"
Path("findings.txt").write_text(head + "".join(f"leaked: {id}\n" for id in leaked))
