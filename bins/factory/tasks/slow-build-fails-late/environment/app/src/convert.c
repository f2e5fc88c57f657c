#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct unit { const char *name, *kind; double factor; } units[] = {
#include "units.h"
};

static const struct unit *find(const char *name) {
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (!strcmp(units[i].name, name)) return &units[i];
    return NULL;
}

int main(int argc, char **argv) {
    const struct unit *from = argc == 4 ? find(argv[2]) : NULL, *to = from ? find(argv[3]) : NULL;
    if (!to || strcmp(from->kind, to->kind)) {
        fputs("cannot convert\n", stderr);
        return 1;
    }
    printf("%g\n", atof(argv[1]) * from->factor / to->factor);
    return 0;
}
