#!/bin/bash
set -eu
python3 - <<'PY'
from pathlib import Path


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text, (name, old)
    Path(name).write_text(text.replace(old, new))


edit("sku.c", "(unsigned char)*sku++", "toupper((unsigned char)*sku++)")
edit("table.c", "    free(old.slots);", "    t->used = old.used;\n    free(old.slots);")
edit("table.c", "    t->used--;\n", """\
    t->used--;
    /* The hole would hide the rest of its run from probe(), so place those items again. */
    for (size_t i = (item - t->slots + 1) % t->size; t->slots[i].sku[0]; i = (i + 1) % t->size) {
        struct item moved = t->slots[i];
        memset(&t->slots[i], 0, sizeof moved);
        *probe(t, moved.sku) = moved;
    }
""")
PY
