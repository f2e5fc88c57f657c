import random
import sys
from pathlib import Path

rand = random.Random(6).random
AREAS = """alerts assets billing carts coupons devices events exports groups invoices keys labels
members orders payouts plans refunds reports search teams tokens uploads users webhooks""".split()
ACTIONS = "summary history detail archive settings preview status totals".split()
# @ROUTE stands for the route's own decorator.
SAFE = ["@ROUTE\n@login_required", '@ROUTE\n@role("staff")', "@audited\n@ROUTE\n@signed_in", ""]
OPEN = ["@ROUTE", "@login_required\n@ROUTE", "@ROUTE\n@role()", "@ROUTE\n@audited"]
files, mounts, answer = {}, "", []
for index, area in enumerate(AREAS):
    guarded, mounted, lax = index % 5 == 2, index % 11 != 4, index == 13
    prefix = "/account" if area == "users" else f"/{area}"
    mounts += f'    {"" if mounted else "# "}"{prefix}": "{area}",\n'
    text = "from ..web import Router, audited, login_required, role\n\n"
    text += f"router = Router({'guard=login_required' if guarded else ''})\n"
    text += f"signed_in = {'audited' if lax else 'login_required'}\n"
    for action in ACTIONS:
        method, is_open = "GET" if rand() < 0.6 else "POST", rand() < (0.6 if guarded else 0.1)
        form = (OPEN if is_open else SAFE)[int(rand() * 4)]
        check = "" if form else '    if not user:\n        return 401, "log in first"\n'
        head = (form or "@ROUTE").replace("ROUTE", f'router.route("{method}", "/{action}")')
        text += f'\n\n{head}\ndef {action}(user):\n{check}    return 200, "{area} {action}"\n'
        if mounted and not guarded and (is_open or (lax and "signed_in" in form)):
            answer.append(f"{method} {prefix}/{action}")
    files[f"portal/views/{area}.py"] = text
files["portal/mounts.py"] = "MOUNTS = {\n" + mounts + "}\n"

if "--answer" in sys.argv:
    print(*answer, sep="\n")
    sys.exit()
Path("portal/views").mkdir()
for name, text in files.items():
    Path(name).write_text(text)
