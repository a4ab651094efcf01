# Web pages are built into the program. `make screenshot` draws docs/console.png anew from a demo data set.

bytes_of = od -An -v -tu1 $(1) | sed 's/[0-9][0-9]*/&,/g'

$(BUILD)/obj/report/html.o tidy/proxy/report/html.c: $(BUILD)/lua/report/report.css.h

$(BUILD)/lua/report/report.css.h: proxy/report/report.css
	@mkdir -p $(@D)
	@$(call bytes_of,$<) > $@

CONSOLE_FILES := $(sort $(wildcard proxy/console/web/*)) proxy/report/report.css

$(BUILD)/obj/console/console.o tidy/proxy/console/console.c: $(BUILD)/lua/console/files.h

# One row of the table in console.c for each file. The folder's own time shows that a file has gone.
$(BUILD)/lua/console/files.h: $(CONSOLE_FILES) proxy/console/web
	@mkdir -p $(@D)
	@for file in $(CONSOLE_FILES); do \
		echo "{\"/$${file##*/}\", (const unsigned char[]){"; $(call bytes_of,$$file); echo "}, $$(wc -c < $$file)},"; \
	done > $@

PACKAGES_screenshot := chromium chromium-driver python3-selenium fonts-inter fonts-dejavu-core pngquant

.PHONY: screenshot

screenshot: ready-for-screenshot
	LCNPROXY=$(BUILD)/lcnproxy /usr/bin/python3 scripts/bench/screenshot.py $(BUILD)/console.png
	pngquant --force --strip --nofs --output docs/console.png 128 $(BUILD)/console.png
