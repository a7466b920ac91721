# The sandbox, and the real tools that must work inside it.
apt_install bubblewrap util-linux curl
command -v npm >/dev/null || apt_install nodejs npm
command -v cargo >/dev/null || apt_install cargo
bwrap --unshare-user --unshare-net --unshare-pid --ro-bind / / --proc /proc true || {
  echo "bubblewrap cannot start: it needs unprivileged user namespaces. See docs/security.md." >&2
  exit 1
}
