# Real MCP servers, a real browser, and the public skills that agent-browser ships.
apt_install chromium
command -v npm >/dev/null || apt_install nodejs npm
if [[ ! -e $TOOLS/bin/agent-browser ]]; then
  npm install --silent --no-audit --ignore-scripts --prefix "$TOOLS/peers" agent-browser@0.41.2 \
    @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31
  ln -sf "$TOOLS"/peers/node_modules/.bin/{mcp-server-*,agent-browser} "$TOOLS/bin/"
fi
