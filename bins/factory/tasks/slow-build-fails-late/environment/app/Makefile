TABLES := $(sort $(wildcard data/*/*.txt))
PARTS := $(addprefix out/,$(notdir $(TABLES:.txt=.inc)))
STEP := bash tools/step.sh
vpath %.txt $(sort $(dir $(TABLES)))

out/convert.tar: out/smoke.ok
	@$(STEP) package
	tar -cf $@ -C out convert

out/smoke.ok: out/convert tools/smoke.sh
	@$(STEP) smoke test
	bash tools/smoke.sh
	touch $@

out/convert: src/convert.c out/units.h
	@$(STEP) compile
	$(CC) -Iout -o $@ src/convert.c

out/units.h: $(PARTS)
	@$(STEP) join tables
	cat $^ > $@

out/%.inc: %.txt tools/table.sh
	@$(STEP) translate $<
	@mkdir -p $(@D)
	bash tools/table.sh $< > $@

clean:
	rm -rf out

.PHONY: clean
.DELETE_ON_ERROR:
