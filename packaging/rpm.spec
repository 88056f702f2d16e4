Name: @NAME@
Version: @VERSION@
Release: @REVISION@
Summary: @SUMMARY@
License: Apache-2.0
Requires: systemd
AutoReqProv: no

# The files come built and stripped, perhaps for another architecture.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

%description
Drainpipe drains and deletes Kubernetes nodes through an SSH relay, so that
the cluster's admin credentials never leave the controller.

%install
cp -a %{stage}/usr %{buildroot}

%post -f %{scripts}/postinst

%preun -f %{scripts}/prerm

%postun -f %{scripts}/postrm

%files
/usr/bin/*
/usr/lib/systemd/system/*
/usr/share/@NAME@
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/man/man1/*
%license /usr/share/doc/@NAME@
