from pathlib import Path

from portal.main import ROUTES, handle

routes = [f"{method} {path}\n" for method, path in ROUTES if handle(method, path)[0] == 200]
Path("answer.txt").write_text("".join(routes))
