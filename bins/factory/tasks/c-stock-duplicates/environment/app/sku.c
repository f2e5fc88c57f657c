#include <ctype.h>
#include <stdio.h>
#include "stock.h"

unsigned sku_hash(const char *sku) {
    unsigned hash = 5381;
    while (*sku) hash = hash * 1103515245u + (unsigned char)*sku++;
    return hash * 2654435761u;
}

int sku_compare(const char *a, const char *b) {
    while (*a && toupper(*a) == toupper(*b)) a++, b++;
    return toupper(*a) - toupper(*b);
}

void sku_print(const char *sku) {
    while (*sku) putchar(toupper(*sku++));
}
