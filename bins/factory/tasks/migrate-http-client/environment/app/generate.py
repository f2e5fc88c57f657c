import random
from pathlib import Path

rand = random.Random(11).random
AREAS = "billing catalog fleet ledger mail orders payroll search stock".split()
KINDS = "audit backfill digest export health prune report rollup".split()
IMPORTS = [
    ("from net.legacy import fetch", "fetch", "from net.legacy import FetchError", "FetchError"),
    ("from net import legacy", "legacy.fetch", "", "legacy.FetchError"),
    (
        "from net.legacy import fetch as pull",
        "pull",
        "from net.legacy import FetchError",
        "FetchError",
    ),
    ("import net.legacy as old", "old.fetch", "", "old.FetchError"),
]
ARGS = [
    "",
    ", {t}",
    ", {t}, {r}",
    ", retries={r}",
    ", timeout_ms={t}",
    ", retries=0, timeout_ms={t}",
]
BODIES = [
    "    body = {f}({p}{a})\n    return body.split()",
    "    body = {f}(\n        {p}{a},\n    )\n    return len(body)",
    '    body = {f}({p}{a}, missing_ok=True)\n    return "absent" if body is None else body',
    "    try:\n        body = {f}({p}{a})\n    except {e} as error:\n"
    "        if error.code < 500:\n            return error.code\n        raise\n    return body",
]
USUAL = "from net.legacy import fetch\n\n"
ODD = {
    5: USUAL + "TIMEOUT = {t}\n\n\ndef run():\n    body = fetch({p}, TIMEOUT)\n"
    '    return f"{{body}} within {{TIMEOUT}} ms"',
    12: USUAL + 'OPTIONS = {{"timeout_ms": {t}, "retries": 4}}\n\n\ndef run():\n'
    "    body = fetch({p}, **OPTIONS)\n    return [body, sorted(OPTIONS)]",
    19: "from functools import partial\n\n" + USUAL + "quick = partial(fetch, timeout_ms=250)\n\n\n"
    "def run():\n    body = quick({p}, retries=1)\n    return body",
    26: 'def fetch(key, retries=1):\n    return f"cached {{key}} x{{retries}}"\n\n\n'
    "def run():\n    return fetch({p}, retries=3)",
    33: USUAL + '\ndef run():\n    client, get = "acme", {{"acme": 7}}.get\n'
    '    body = fetch({p} + "/" + client)\n    return [body, get(client)]',
    40: USUAL + "\ndef run():\n    body = fetch({p}, {t}, 1, True)\n"
    '    return f"fetch(timeout_ms={t}) gave {{body}}"',
    47: "from .billing_prune import fetch\n\n\ndef run():\n"
    "    body = fetch({p}, 750)\n    return body",
    54: 'import importlib\n\n\ndef run():\n    api = importlib.import_module("net." + "legacy")\n'
    "    body = api.fetch({p}, retries=5)\n    return body",
    61: USUAL + "\ndef run():\n    for retries in (0, 3):\n        try:\n"
    "            body = fetch({p}, 100 + 400 * retries, retries)\n            return body\n"
    '        except Exception:\n            continue\n    return "gave up"',
    68: USUAL + "\ndef run():\n    body = fetch({p}, missing_ok=True)\n    if body is None:\n"
    '        body = fetch({p} + "/archive", missing_ok=False)\n    return body',
}


def pick(items):
    return items[int(rand() * len(items))]


Path("jobs").mkdir()
Path("jobs/__init__.py").write_text('"""The scheduler calls run() of each module."""\n')
for number in range(72):
    area, kind = AREAS[number // 8], KINDS[number % 8]
    values = {"p": f'"/{area}/{kind}"', "t": pick([250, 1500, 8000, 30000]), "r": pick([1, 3, 5])}
    (head, function, error_import, error), body = pick(IMPORTS), pick(BODIES)
    if "{e}" in body and error_import:
        head = error_import + "\n" + head
    code = ODD.get(number, head + "\n\n\ndef run():\n" + body)
    code = code.format(f=function, e=error, a=pick(ARGS).format(**values), **values)
    Path(f"jobs/{area}_{kind}.py").write_text(f'"""The nightly {kind} of {area}."""\n\n{code}\n')
