"""The one way in to the page. The server starts when its address is first asked for."""

from pydantic import Field

from duscode.api import Args, Command, DusError, Output, Session, Text


class Where(Args):
    open: str = Field("", description="The id of the session to show first")


async def _address(session: Session, args: Where) -> Output:
    engine = session.engine
    if not engine.resident:
        raise DusError("Only the daemon serves the window, and not to a process that Dus started. Run `dus ui`.")
    from duscode_webui.server import Site

    site = engine.state(Site, lambda: Site(engine))
    site.env = dict(session.env)
    address = f"{site.origin}/#{site.door.ticket({'folder': str(session.folder), 'session': args.open})}"
    return Output(view=Text(text=address), data={"address": address})


COMMAND = Command("window address", "Print an address that opens the window once, in any browser here", _address, Where)
