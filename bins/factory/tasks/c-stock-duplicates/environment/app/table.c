#include <stdlib.h>
#include <string.h>
#include "stock.h"

void table_init(struct table *t, size_t size) {
    *t = (struct table){calloc(size, sizeof *t->slots), size, 0};
    if (!t->slots) abort();
}

static struct item *probe(struct table *t, const char *sku) {
    size_t i = sku_hash(sku) % t->size;
    while (t->slots[i].sku[0] && sku_compare(t->slots[i].sku, sku)) i = (i + 1) % t->size;
    return &t->slots[i];
}

static void grow(struct table *t) {
    struct table old = *t;
    table_init(t, old.size * 2);
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].sku[0]) *probe(t, old.slots[i].sku) = old.slots[i];
    free(old.slots);
}

struct item *table_find(struct table *t, const char *sku) {
    struct item *item = probe(t, sku);
    return item->sku[0] ? item : NULL;
}

struct item *table_insert(struct table *t, const char *sku) {
    if (t->used * 4 >= t->size * 3) grow(t);
    struct item *item = probe(t, sku);
    if (!item->sku[0]) {
        strcpy(item->sku, sku);
        t->used++;
    }
    return item;
}

void table_remove(struct table *t, struct item *item) {
    memset(item, 0, sizeof *item);
    t->used--;
}
