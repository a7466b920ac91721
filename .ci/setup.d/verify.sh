# Real test runners for the verification gate, and a third-party project with a suite of its own.
command -v npm >/dev/null || apt_install nodejs npm
command -v cargo >/dev/null || apt_install cargo
apt_install make
if [[ ! -d $TOOLS/click ]]; then
  scratch=$(mktemp -d)
  python3 -m pip download --quiet --no-deps --no-binary click --dest "$scratch" click==8.1.8
  tar -xf "$scratch"/click-*.tar.gz -C "$scratch"
  mv "$scratch/click-8.1.8" "$TOOLS/click"
  rm -r "$scratch"
fi
