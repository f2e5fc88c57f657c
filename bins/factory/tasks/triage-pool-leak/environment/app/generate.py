import heapq
import random
import sys
from pathlib import Path

ROUTES = ["/v1/cart", "/v1/export", "/v1/items", "/v1/report", "/v1/search", "/v1/session"]
rand = random.Random(5).random
outages = []


def clock(ms, offset):
    return f"2024-09-03T{6 + offset + ms // 3600000:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02}"


def simulate(host, offset, restart):
    lines, pending, now = [], [], 0

    def log(ms, text):
        lines.append(f"{clock(ms, offset)}.{ms % 1000:03}{offset:+03}:00 {text}\n")

    for number in range(5000):
        now += 50 + int(rand() * 500) + (60000 if number == restart else 0)
        if number in (0, restart):
            for ms, text, _ in sorted(pending):
                log(ms, text)
            pending, free, leaked = [], list(range(1, 17)), []
            log(now, f"INFO server listening pid={4000 + int(rand() * 999)} pool_size=16")
        while pending and pending[0][0] <= now:
            ms, text, conn = heapq.heappop(pending)
            log(ms, text)
            free += [conn] if conn else []
        request, route = f"{int(rand() * 16**10):010x}", ROUTES[int(rand() * 6)]
        log(now, f"INFO http start req={request} route={route}")
        if not free:
            log(now, f"ERROR db pool exhausted req={request}")
            log(now, f"INFO http done req={request} status=503")
            outages.append((now, host, list(leaked)))
            continue
        conn, end = free.pop(0), now + 20 + int(rand() * 600)
        status = 499 if rand() < 0.04 else 500 if rand() < 0.03 else 200
        log(now, f"DEBUG db acquire conn={conn} req={request}")
        heapq.heappush(pending, (end, f"INFO http done req={request} status={status}", 0))
        if (route, status) == ("/v1/export", 499) and rand() < 0.6:
            leaked.append(request)
        elif (route, status) == ("/v1/search", 500):
            heapq.heappush(pending, (end + 45000, f"WARN db watchdog reclaimed conn={conn}", conn))
        else:
            end += int(rand() * 4000) if route == "/v1/report" else -1
            heapq.heappush(pending, (end, f"DEBUG db release conn={conn}", conn))
    for ms, text, _ in sorted(pending):
        log(ms, text)
    return lines


HOSTS = [("api-1", -4, 2300), ("api-2", 2, 900), ("api-3", 0, 1900)]
texts = {host: simulate(host, offset, restart) for host, offset, restart in HOSTS}
if "--answer" in sys.argv:
    ms, host, leaked = min(outages)
    print(f"host: {host}\ntime: {clock(ms, 0)}Z\nroute: /v1/export\nstatus: 499")
    print(*(f"leaked: {request}" for request in leaked), sep="\n")
    sys.exit()
for host, lines in texts.items():
    Path("incident", host).mkdir(parents=True)
    for age, start in enumerate(reversed(range(0, len(lines), 1501))):
        name = f"server.log.{age}" if age else "server.log"
        Path("incident", host, name).write_text("".join(lines[start : start + 1501]))
