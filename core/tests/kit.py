"""Small plugins for testing the kernel alone."""

from types import SimpleNamespace

from duscode.api import Act, Args, Tool, hook


def plugin(**hooks):
    return SimpleNamespace(**{name: hook(function) for name, function in hooks.items()})


class WordArgs(Args):
    word: str = ""


def tool(name, work=lambda args, call: args.word or "ran", effects=(), **attributes):
    class Made(Tool):
        description, args = "A tool for tests.", WordArgs

        def effects(self, args, call):
            return effects

        async def run(self, args, call):
            answer = work(args, call)
            return await answer if hasattr(answer, "__await__") else answer

    made = Made()
    vars(made).update(attributes, name=name)
    return made


def with_tools(*tools):
    return plugin(tools=lambda: list(tools))


def acting(ran):
    """The tool `act`, which needs permission and records its runs."""
    return with_tools(tool("act", lambda args, call: ran.append(args.word) or "acted", [Act("act")]))
