"""dus acp: serves editors such as Zed, over the Agent Client Protocol."""

from duscode.api import UI, Start, hook


@hook
def uis() -> UI:
    return UI("acp", "Serve an editor, over the Agent Client Protocol on stdio", _run, joins_daemon=True)


async def _run(start: Start) -> int:
    from pydantic import BaseModel

    # The SDK has hundreds of models that we never use. Only during its import, as others' models may not bear it.
    usual, BaseModel.model_config = BaseModel.model_config, {"defer_build": True}
    try:
        from duscode_acp.agent import serve
    finally:
        BaseModel.model_config = usual
    return await serve(start)
