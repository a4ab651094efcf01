# Web pages are built into the program. `make screenshot` draws docs/console.png anew from a demo data set.

bytes_of = od -An -v -tu1 $(1) | sed 's/[0-9][0-9]*/&,/g'

$(BUILD)/obj/report/html.o tidy/proxy/report/html.c: $(BUILD)/lua/report/report.css.h

$(BUILD)/lua/report/report.css.h: proxy/report/report.css
	@mkdir -p $(@D)
	@$(call bytes_of,$<) > $@
