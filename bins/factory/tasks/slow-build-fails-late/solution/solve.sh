#!/bin/bash
set -eu
# Tables of one name in two folders became one part, and a last line without a newline was lost.
makefile=$(sed -e 's|^PARTS := .*|PARTS := $(TABLES:data/%.txt=out/%.inc)|' -e '/^vpath/d' \
    -e 's|^out/%.inc: %.txt|out/%.inc: data/%.txt|' Makefile)
printf '%s\n' "$makefile" > Makefile
table=$(sed 's/read -r unit factor;/read -r unit factor || [ -n "$unit" ];/' tools/table.sh)
printf '%s\n' "$table" > tools/table.sh
BUILD_PACE=0 make
