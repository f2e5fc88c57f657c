import os
import sys
from pathlib import Path

import settings


class Traced(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        if key == "pool.size":
            loader = sys._getframe(1).f_locals
            number = loader["path"].read_text().splitlines().index(loader["line"]) + 1
            Path("answer.txt").write_text(f"{os.path.normpath(loader['path'])}:{number}\n")


settings.load(Path("conf/prod-eu.conf"), Traced(), set(), set())
