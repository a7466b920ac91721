# Checkers for the systemd unit and the GitHub Actions example, and what the CI page's script uses.
apt_install systemd jq
if ! command -v actionlint >/dev/null; then
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$TOOLS/actionlint" --channel conda-forge actionlint
    ln -sf "$TOOLS/actionlint/bin/actionlint" "$TOOLS/bin/"
  else
    command -v go >/dev/null || apt_install golang-go
    GOBIN=$TOOLS/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.6.27
  fi
fi
