# The tests of the metrics and the alert rules need promtool. Debian ships it in the prometheus package, which
# would start a server if it were installed, so that package is only unpacked.

test-integration: $(if $(shell command -v promtool),,build/promtool/usr/bin/promtool)

build/promtool/usr/bin/promtool: | ready-to-test
	mkdir -p build/promtool
	cd build/promtool && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb .
