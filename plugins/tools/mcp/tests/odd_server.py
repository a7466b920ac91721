"""A server of the older handshake, with 500 tools in pages, chatter on standard output and a tool that kills it."""

import json
import sys

NAMES = ["die", "very.long." + "x" * 100, *(f"tool_{n}" for n in range(498))]
NAMES = NAMES[-int(sys.argv[1]) :] if sys.argv[1:] else NAMES

for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"name": "odd", "version": "1"}
            answer = {"result": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": about}}
        case "tools/list":
            first = "cursor" not in params
            common = {
                "description": "Does much. " * 30,
                "inputSchema": {"type": "object"},
                "annotations": {"readOnlyHint": True},
            }
            tools = [{"name": name, **common} for name in (NAMES[:250] if first else NAMES[250:])]
            answer = {"result": {"tools": tools} | ({"nextCursor": ""} if first else {})}
        case "tools/call":
            if params["name"] == "die":
                sys.exit("Out of cheese")
            answer = {"result": {"content": [{"type": "text", "text": f"ran {params['name']}"}]}}
        case _:
            answer = {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in request:
        print(
            "Debug: answering\n{not json",
            json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}),
            sep="\n",
            flush=True,
        )
