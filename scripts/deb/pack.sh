#!/bin/sh
# pack.sh VERSION STAGE OUTPUT: makes a Debian package in OUTPUT from the files installed under STAGE/root.
set -eu
umask 022

version=$1
here=$(realpath "$(dirname "$0")")
output=$(realpath "$3")
cd "$2"

# Debian's tools look for their input under debian/.
mkdir -p debian root/DEBIAN
cp "$here/control" debian/
cat > debian/changelog <<END
lcnproxy ($version) unstable; urgency=medium

  * Built from the source tree.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R)
END

strip --remove-section=.comment --remove-section=.note root/usr/bin/lcnproxy
gzip -9n root/usr/share/man/man1/lcnproxy.1
gzip -9n < debian/changelog > root/usr/share/doc/lcnproxy/changelog.gz
install -m 755 "$here/postinst" "$here/prerm" "$here/postrm" root/DEBIAN/
echo /etc/lcnproxy/lcnproxy.conf > root/DEBIAN/conffiles
(cd root && find lib usr -type f -exec md5sum {} +) > root/DEBIAN/md5sums
chmod -R go+rX,go-w root

dpkg-shlibdeps root/usr/bin/lcnproxy
dpkg-gencontrol -Proot
dpkg-deb --root-owner-group --build root "$output"
