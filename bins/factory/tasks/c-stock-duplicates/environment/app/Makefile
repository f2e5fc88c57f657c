CFLAGS = -std=c99 -Wall -O1

stock: main.c sku.c table.c stock.h
	$(CC) $(CFLAGS) -o $@ main.c sku.c table.c
