# SPDX-License-Identifier: MIT
# `make rpm` runs this, and defines checkout, objects, pgstall_version, pg_config and pg_major.
#
# The packages are built on Debian for EL9 and later. So the executables have every library built in
# but glibc, and the scriptlets use no macro of systemd's.

%global _libdir /usr/lib64
%global units /usr/lib/systemd/system
%global pg_home /usr/pgsql-%{pg_major}
%global _build_id_links none
%global _buildhost pgstall.invalid
%global _binary_payload w9.zstdio

# Debian's packages of those libraries, whose notices go with them.
%global built_in libbpf1 libcap2 libcapstone4 libdw1 libjansson4 libmicrohttpd12 libpfm4 libtinfo6 libzstd1 zlib1g libjs-dygraphs wasi-libc
%global built_into_oncpu libbpf1 libcap2 libdw1 zlib1g

# The flags are in the environment, where they do not replace those that PGXS takes from the server.
%global hardening CPPFLAGS=-D_FORTIFY_SOURCE=2 CFLAGS='-O2 -g -fstack-protector-strong' LDFLAGS=-Wl,-z,relro,-z,now

# A newer compiler's new warning is no reason to have no package.
%global run_make %{hardening} make -C %{checkout} %{?_smp_mflags} BUILD=%{objects} \\\
    VERSION=%{pgstall_version} WARNINGS='-Wall -Wextra' PG_CONFIG=%{pg_config} \\\
    BINARY_LIBS='-l:libcapstone.a -ldw -lelf'

Name:           pgstall
Version:        %{pgstall_version}
Release:        1
Packager:       The pgstall authors <authors@pgstall.invalid>
Summary:        Lock contention tracer for PostgreSQL
License:        MIT and GPL-2.0-only and LGPL-2.1-or-later and LGPL-3.0-or-later and BSD-2-Clause and BSD-3-Clause and Zlib
ExclusiveArch:  x86_64 aarch64
Recommends:     libpq.so.5()(64bit)
Recommends:     ncurses-base

%description
pgstall attaches to a running, unmodified server with BPF. It shows which
locks backends wait for, for how long, who held them, and whether the holder
was on a CPU.

It has a live view, recordings and a Prometheus exporter. Its services are
neither enabled nor started by this package.

%package -n oncpu
Summary:        On-CPU hints for spinlocks: command and BPF provider
License:        MIT and GPL-2.0-only and LGPL-3.0-or-later and BSD-2-Clause and BSD-3-Clause and Zlib

%description -n oncpu
oncpu tells a task that waits for a lock whether the holder is on a CPU.

This package has the command, its service, which is neither enabled nor
started, and the group and udev rule that admit clients.

%package -n oncpu-dkms
Summary:        On-CPU hints for spinlocks: kernel module source
License:        GPL-2.0-only
BuildArch:      noarch
Requires:       oncpu
Requires:       dkms

%description -n oncpu-dkms
oncpu tells a task that waits for a lock whether the holder is on a CPU.

DKMS builds this module for each kernel whose headers are installed. It takes
the place of the BPF provider, and is not loaded by this package.

%package -n liboncpu
Summary:        On-CPU hints for spinlocks: shared library
License:        MIT

%description -n liboncpu
oncpu tells a task that waits for a lock whether the holder is on a CPU.

This library reads those hints, and has a spinlock that uses them.

%package -n liboncpu-devel
Summary:        On-CPU hints for spinlocks: development files
License:        MIT
Requires:       liboncpu%{?_isa} = %{version}-%{release}

%description -n liboncpu-devel
oncpu tells a task that waits for a lock whether the holder is on a CPU.

This package has the headers, the static library, the manual page and an
example.

%package -n pg_oncpu_%{pg_major}
Summary:        On-CPU hints for the locks of PostgreSQL %{pg_major}
License:        MIT and BSD-3-Clause
Requires:       postgresql%{pg_major}-server
Recommends:     oncpu

%description -n pg_oncpu_%{pg_major}
With this extension in shared_preload_libraries, a backend spins for an
LWLock or a spinlock while the holder is on a CPU, and otherwise sleeps.

%prep
# The build reads the checkout in place.

%build
%{run_make} all bundled

%install
%{run_make} install DESTDIR=%{buildroot} PREFIX=/usr LIBDIR=%{_libdir} SYSTEMDDIR=%{units} \
    PG_ONCPU_FOLDERS='pkglibdir=%{pg_home}/lib datadir=%{pg_home}/share'
cd %{buildroot}
install -t usr/bin %{objects}/bundled/pgstall %{objects}/bundled/oncpu
# RPM looks for what a library provides and needs only if it is executable.
chmod 755 .%{_libdir}/liboncpu.so.0
%{__strip} usr/bin/* .%{_libdir}/liboncpu.so.0 .%{pg_home}/lib/pg_oncpu.so
gzip -9n usr/share/man/man*/*
mv usr/share/doc/oncpu usr/share/doc/liboncpu-devel
install -Dm644 -t usr/share/doc/oncpu-dkms %{checkout}/docs/oncpu.md
install -Dm644 -t usr/share/doc/pg_oncpu_%{pg_major} %{checkout}/docs/pg_oncpu.md

# Arguments: one of our packages, and the Debian packages whose code it has.
licences() {
    folder=usr/share/licenses/$1
    install -Dm644 -t $folder %{checkout}/LICENSE
    shift
    for package; do
        install -m644 /usr/share/doc/$package/copyright $folder/$package
    done
}
licences pgstall %{built_in}
licences oncpu %{built_into_oncpu}
licences liboncpu
licences pg_oncpu_%{pg_major} libcapstone4
for package in pgstall oncpu oncpu-dkms; do
    install -Dm644 -t usr/share/licenses/$package %{checkout}/LICENSE.GPL-2.0
done
install -m644 -t usr/share/licenses/pgstall /usr/share/common-licenses/LGPL-2.1 \
    /usr/share/common-licenses/LGPL-3 /usr/share/common-licenses/GPL-3
install -m644 -t usr/share/licenses/oncpu /usr/share/common-licenses/LGPL-3 \
    /usr/share/common-licenses/GPL-3

# Without systemd, as in a container, there are no services that need a user.
%post
if [ -x /usr/bin/systemd-sysusers ]; then systemd-sysusers pgstall.conf || :; fi

%preun
if [ "$1" = 0 ] && [ -x /usr/bin/systemctl ]; then
    systemctl --no-reload disable pgstall-serve.service pgstall-record.service || :
    [ ! -d /run/systemd/system ] || systemctl stop pgstall-serve.service pgstall-record.service || :
fi

%posttrans
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload && systemctl try-restart pgstall-serve.service pgstall-record.service || :
fi

%post -n oncpu
if [ -x /usr/bin/systemd-sysusers ]; then systemd-sysusers oncpu.conf || :; fi

%preun -n oncpu
if [ "$1" = 0 ] && [ -x /usr/bin/systemctl ]; then
    systemctl --no-reload disable oncpu.service || :
    [ ! -d /run/systemd/system ] || systemctl stop oncpu.service oncpu.socket || :
fi

%posttrans -n oncpu
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload && systemctl try-restart oncpu.service || :
fi

%preun -n oncpu-dkms
dkms remove oncpu/%{version} --all || :

# In an upgrade, this runs after the old package has removed its module.
%posttrans -n oncpu-dkms
[ -d /var/lib/dkms/oncpu/%{version} ] || dkms add oncpu/%{version} || :
for headers in /lib/modules/*/build; do
    [ ! -d "$headers" ] || dkms install oncpu/%{version} -k "$(basename "$(dirname "$headers")")" || :
done

%post -n liboncpu -p /sbin/ldconfig

%postun -n liboncpu -p /sbin/ldconfig

%files
%license /usr/share/licenses/pgstall
%doc /usr/share/doc/pgstall
/usr/bin/pgstall
%{units}/pgstall-*.service
/usr/lib/sysusers.d/pgstall.conf
/usr/lib/tmpfiles.d/pgstall.conf
/usr/share/bash-completion/completions/pgstall
/usr/share/man/man1/pgstall.1*
/usr/share/pgstall

%files -n oncpu
%license /usr/share/licenses/oncpu
/usr/bin/oncpu
%{units}/oncpu.*
/usr/lib/sysusers.d/oncpu.conf
/usr/lib/udev/rules.d/60-oncpu.rules
/usr/share/bash-completion/completions/oncpu
/usr/share/man/man1/oncpu.1*

%files -n oncpu-dkms
%license /usr/share/licenses/oncpu-dkms
%doc /usr/share/doc/oncpu-dkms
/usr/src/oncpu-%{version}

%files -n liboncpu
%license /usr/share/licenses/liboncpu
%{_libdir}/liboncpu.so.0

%files -n liboncpu-devel
%doc /usr/share/doc/liboncpu-devel
/usr/include/oncpu*.h
%{_libdir}/liboncpu.a
%{_libdir}/liboncpu.so
%{_libdir}/pkgconfig/oncpu.pc
/usr/share/man/man3/liboncpu.3*

%files -n pg_oncpu_%{pg_major}
%license /usr/share/licenses/pg_oncpu_%{pg_major}
%doc /usr/share/doc/pg_oncpu_%{pg_major}
%{pg_home}/lib/pg_oncpu.so
%{pg_home}/share/extension/pg_oncpu*
