# SPDX-License-Identifier: MIT
# Stands in for an EL9 host. It has that distribution's own glibc, from which RPM works out what it
# provides, and BusyBox as its shell. The rest is only declared.

%global __os_install_post %{nil}
%global _build_id_links none

Name:       el9
Version:    9
Release:    1
Summary:    The least of EL9
License:    LGPL-2.1-or-later
AutoReq:    no
Provides:   rtld(GNU_HASH) dkms postgresql%{pg_major}-server /usr/bin/pkg-config
# As from elfutils, whose symbol versions are the same in every distribution.
Provides:   libdw.so.1()(64bit) libdw.so.1(ELFUTILS_0.142)(64bit) libelf.so.1()(64bit)
Provides:   libelf.so.1(ELFUTILS_1.0)(64bit) libelf.so.1(ELFUTILS_1.5)(64bit)
Provides:   libelf.so.1(ELFUTILS_1.6)(64bit)

%description
The least of EL9.

%install
cd %{buildroot}
install -D -t lib64 %{glibc}/lib64/ld-linux-x86-64.so.2 %{glibc}/lib64/lib[cm].so.6
install -D -t sbin %{glibc}/sbin/ldconfig
install -D /bin/busybox bin/sh
install -Dm644 /dev/null etc/ld.so.conf

%files
/bin/sh
/etc/ld.so.conf
/lib64
/sbin/ldconfig
