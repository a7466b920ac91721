"""dus acp: serves editors such as Zed, over the Agent Client Protocol."""

from duscode.api import UI, Start, hook


@hook
def uis() -> UI:
    return UI("acp", "Serve an editor, over the Agent Client Protocol on stdio", _run, joins_daemon=True)


async def _run(start: Start) -> int:
    from duscode_acp.agent import serve

    return await serve(start)
