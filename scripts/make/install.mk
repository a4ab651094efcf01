# make install and make uninstall, which take PREFIX and DESTDIR, and make deb.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/lcnproxy
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= $(if $(filter /usr /usr/,$(PREFIX)),/etc,$(PREFIX)/etc)

# These keep their folders, so that the links between them hold.
MANUAL = $(wildcard *.md docs/*.md) conf/lcnproxy.conf conf/alerts.yml $(wildcard scripts/*.py scripts/*.js)
INSTALLED_SETTINGS = $(DESTDIR)$(SYSCONFDIR)/lcnproxy/lcnproxy.conf
INSTALLED_MAN_PAGE = $(DESTDIR)$(MANDIR)/man1/lcnproxy.1
INSTALLED_UNIT = $(DESTDIR)$(UNITDIR)/lcnproxy.service
FILL_IN = sed -e 's|@VERSION@|$(VERSION)|g' -e 's|@BINDIR@|$(BINDIR)|g' -e 's|@DOCDIR@|$(DOCDIR)|g' \
	-e 's|@SYSCONFDIR@|$(SYSCONFDIR)|g'

.PHONY: install uninstall deb

# Settings that were edited are neither overwritten nor removed.
install: $(BUILD)/lcnproxy
	install -d '$(DESTDIR)$(MANDIR)/man1' '$(DESTDIR)$(UNITDIR)'
	install -D -m 755 $< '$(DESTDIR)$(BINDIR)/lcnproxy'
	$< --help | awk -f scripts/man-page.awk - docs/lcnproxy.1.in | $(FILL_IN) > '$(INSTALLED_MAN_PAGE)'
	$(FILL_IN) conf/lcnproxy.service.in > '$(INSTALLED_UNIT)'
	chmod 644 '$(INSTALLED_MAN_PAGE)' '$(INSTALLED_UNIT)'
	for file in $(MANUAL); do install -D -m 644 $$file '$(DESTDIR)$(DOCDIR)'/$$file || exit; done
	chmod 755 '$(DESTDIR)$(DOCDIR)'/scripts/*.py '$(DESTDIR)$(DOCDIR)'/scripts/*.js
	test -e '$(INSTALLED_SETTINGS)' || install -D -m 644 conf/lcnproxy.conf '$(INSTALLED_SETTINGS)'

uninstall:
	if cmp -s '$(DESTDIR)$(DOCDIR)/conf/lcnproxy.conf' '$(INSTALLED_SETTINGS)'; then \
		rm '$(INSTALLED_SETTINGS)' && rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(SYSCONFDIR)/lcnproxy'; fi
	rm -f '$(DESTDIR)$(BINDIR)/lcnproxy' '$(INSTALLED_MAN_PAGE)' '$(INSTALLED_UNIT)'
	rm -f $(addprefix '$(DESTDIR)$(DOCDIR)'/,$(MANUAL))
	test ! -d '$(DESTDIR)$(DOCDIR)' || find '$(DESTDIR)$(DOCDIR)' -type d -empty -delete

deb:
	@scripts/install-packages.sh $(BUILD_PACKAGES) dpkg-dev
	rm -rf $(BUILD)/deb
	$(MAKE) --no-print-directory $(PARALLEL) install PREFIX=/usr UNITDIR=/lib/systemd/system DESTDIR=$(BUILD)/deb/root
	scripts/deb/pack.sh $(VERSION) $(BUILD)/deb $(BUILD)
