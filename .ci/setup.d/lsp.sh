# Real language servers (basedpyright comes with the development install).
apt_install clangd gopls golang-go
command -v npm >/dev/null || apt_install nodejs npm
if [[ ! -e $TOOLS/bin/typescript-language-server ]]; then
  npm install --silent --no-audit --ignore-scripts --prefix "$TOOLS/typescript" typescript@6 typescript-language-server@5
  ln -sf "$TOOLS/typescript/node_modules/.bin/typescript-language-server" "$TOOLS/bin/"
fi
