#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "stock.h"

static int by_sku(const void *a, const void *b) {
    return sku_compare(((const struct item *)a)->sku, ((const struct item *)b)->sku);
}

int main(void) {
    struct table t;
    char verb[8], sku[32];
    long n;
    table_init(&t, 32);
    while (scanf("%7s %31s %ld", verb, sku, &n) == 3) {
        struct item *item = table_find(&t, sku);
        if (!strcmp(verb, "in")) {
            table_insert(&t, sku)->count += n;
        } else if (!item || item->count < n) {
            printf("short ");
            sku_print(sku);
            printf("\n");
        } else if ((item->count -= n) == 0) {
            table_remove(&t, item);
        }
    }
    qsort(t.slots, t.size, sizeof *t.slots, by_sku);
    for (size_t i = 0; i < t.size; i++) {
        if (!t.slots[i].sku[0]) continue;
        sku_print(t.slots[i].sku);
        printf(" %ld\n", t.slots[i].count);
    }
    free(t.slots);
    return 0;
}
