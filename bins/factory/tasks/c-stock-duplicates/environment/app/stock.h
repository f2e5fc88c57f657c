#include <stddef.h>

struct item { char sku[32]; long count; };
struct table { struct item *slots; size_t size, used; };

unsigned sku_hash(const char *sku);
int sku_compare(const char *a, const char *b);
void sku_print(const char *sku);

void table_init(struct table *t, size_t size);
struct item *table_find(struct table *t, const char *sku);
struct item *table_insert(struct table *t, const char *sku);
void table_remove(struct table *t, struct item *item);
