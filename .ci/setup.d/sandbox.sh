# The sandbox, and the real tools that must work inside it.
apt_install bubblewrap util-linux curl
command -v npm >/dev/null || apt_install nodejs npm
command -v cargo >/dev/null || apt_install cargo
