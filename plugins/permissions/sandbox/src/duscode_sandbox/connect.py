"""A connection out of the sandbox, as a call: so it takes the gate, the approval and the audit like any other."""

from duscode.api import Args, Call, Effect, Reach, Tool


class ConnectArgs(Args):
    host: str
    port: int


class Connect(Tool[ConnectArgs]):
    name, description, args = "connect", "", ConnectArgs

    def effects(self, args: ConnectArgs, call: Call) -> list[Effect]:
        return [Reach(args.host, args.port, confined=True)]

    def title(self, args: ConnectArgs) -> str:
        return f"{args.host}:{args.port}"

    async def run(self, args: ConnectArgs, call: Call) -> str:
        return "Allowed."
