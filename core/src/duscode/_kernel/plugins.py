"""Finds plugins and calls their hooks. pluggy cannot await, so the dispatcher walks its implementations."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from importlib import import_module
from inspect import isawaitable
from types import FunctionType, GeneratorType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import pluggy

from duscode._kernel.installation import Installation
from duscode.errors import DusError, UsageError, suggest
from duscode.events import Asked, Option
from duscode.hooks import Habit, Hooks, Stop

if TYPE_CHECKING:
    from duscode._kernel.session import Session

GROUP = "duscode.plugins"
ESSENTIAL_GROUP = "duscode.essential"  # in metadata, so that it is known even when the import fails
# As the system, git and SQLite say it.
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "disk is full", "SQLITE_IOERR_SHMSIZE")
_DISK_FULL = "The disk is full. Make room, then continue with -c."
_PROTECTIONS = ("permission_rules", "secrets", "confine")


class Implementation:
    def __init__(self, plugin: str, function: Callable[..., Any], wants: tuple[str, ...]) -> None:
        self.plugin, self.function, self.wants = plugin, function, wants

    def ask(self, arguments: Mapping[str, Any]) -> Any:
        """A step comes here a hundred times, mostly for a hook that takes one argument."""
        wants, function = self.wants, self.function
        answer = function(arguments[wants[0]]) if len(wants) == 1 else function(*map(arguments.__getitem__, wants))
        return list(answer) if type(answer) is GeneratorType else answer


class _Marked(SimpleNamespace):
    """A module's hooks. pluggy inspects every name that `dir` gives, which for whole modules takes 10 ms in all."""

    def __dir__(self) -> list[str]:
        return [name for name, value in vars(self).items() if hasattr(value, "duscode_impl")]


class Plugins:
    """The engine's plugins."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("duscode")
        self._manager.add_hookspecs(Hooks)
        self._owners: dict[str, str] = {}
        self._by_hook: dict[str, list[Implementation]] = {}
        self.installation = Installation()
        self.installed = self.installation.entry_points(GROUP)
        self.loaded: list[str] = []
        self.failed: dict[str, str] = {}
        self.habits: dict[str, Habit] = {}
        self.essential: set[str] = set()

    def load(self, names: Collection[str]) -> None:
        for name in sorted(names, reverse=True):  # pluggy calls the last one first
            try:
                module, *inner = self.installed[name]
                self.add(name, reduce(getattr, inner, import_module(module)))
            except (Exception, SystemExit) as error:
                self.failed[name] = f"{type(error).__name__}: {error}"

    def add(self, name: str, plugin: object) -> None:
        self._register(name, plugin)
        self.loaded.append(name)
        for implementation in self.implementations("habits"):
            for habit in _listed(implementation.ask({})) if implementation.plugin == name else ():
                self._register(f"habit:{habit.name}", habit.hooks)
                self.habits[habit.name], self._owners[f"habit:{habit.name}"] = habit, name

    def _register(self, name: str, plugin: object) -> None:
        self._by_hook.clear()
        if isinstance(plugin, ModuleType):
            functions = {key: value for key, value in vars(plugin).items() if isinstance(value, FunctionType)}
            plugin = _Marked(**functions | vars(plugin).get("__hooks__", {}), _name=name)
        try:
            self._manager.register(plugin, name)
            for unknown in vars(self._manager.hook).keys() - vars(Hooks):
                if getattr(self._manager.hook, unknown).get_hookimpls():
                    raise UsageError(f"there is no hook '{unknown}'.{suggest(unknown, vars(Hooks))}")
        except Exception:
            if self._manager.get_plugin(name) is plugin:
                self._manager.unregister(name=name)
            raise

    def implementations(self, hook: str) -> list[Implementation]:
        if hook not in self._by_hook:
            found = reversed(getattr(self._manager.hook, hook).get_hookimpls())
            self._by_hook[hook] = [Implementation(i.plugin_name, i.function, i.argnames) for i in found]
        return self._by_hook[hook]

    def collect(self, hook: str) -> list[Any]:
        """For hooks that are asked before there is a session. A plugin that crashes counts as failed."""
        return [answer for implementation in self.implementations(hook) for answer in self.answers_of(implementation)]

    def answers_of(self, implementation: Implementation) -> list[Any]:
        try:
            return _listed(implementation.ask({}))
        except Exception as error:
            self.failed[implementation.plugin] = f"{type(error).__name__}: {error}"
            return []

    def is_essential(self, name: str) -> bool:
        return self._owners.get(name, name) in {*self.essential, *self.installation.entry_points(ESSENTIAL_GROUP)}


class Dispatcher:
    """Calls hooks for one session, which has its own habits and its own record of crashes."""

    def __init__(self, session: "Session") -> None:
        self._session, self._plugins = session, session.engine.plugins
        self.skipped: set[str] = set()  # habits that are switched off
        self._waived: set[str] = set()
        self._reported: set[str] = set()
        self._blocking: dict[str, str] = {}

    def attributed(self, hook: str, **arguments: Any) -> list[tuple[str, Any]]:
        """Every answer to a plain hook, each with the name of its plugin."""
        answers = []
        for implementation in self._active(hook, arguments):
            try:
                if (answer := implementation.ask(arguments)) is not None:
                    answers += [(implementation.plugin, item) for item in _listed(answer)]
            except Exception as error:
                self._crashed_in(hook, implementation.plugin, error)
        return answers

    def collect(self, hook: str, **arguments: Any) -> list[Any]:
        """Every answer to a plain hook."""
        return [answer for _, answer in self.attributed(hook, **arguments)]

    async def gather(self, hook: str, *, until: type | None = None, **arguments: Any) -> list[Any]:
        """Every answer to an async hook, or those up to the first that is an `until`."""
        answers: list[Any] = []
        for implementation in self._active(hook, arguments):
            try:
                answer = implementation.ask(arguments)
                if answer is not None:
                    answers += _listed(await answer if isawaitable(answer) else answer)
            except Stop:
                raise
            except Exception as error:
                self._crashed_in(hook, implementation.plugin, error)
            if until and answers and any(isinstance(answer, until) for answer in answers):
                break
        return answers

    async def first(self, hook: str, **arguments: Any) -> Any:
        return next(iter(await self.gather(hook, until=object, **arguments)), None)

    def _active(self, hook: str, arguments: dict[str, Any]) -> Iterable[Implementation]:
        arguments["session"] = self._session
        found = self._plugins.implementations(hook)
        if not (self.skipped or self._waived):
            return found
        return (one for one in found if one.plugin not in self.skipped and one.plugin not in self._waived)

    def _crashed_in(self, hook: str, plugin: str, error: Exception) -> None:
        if isinstance(error, UsageError):
            raise error
        self.crashed(plugin, error)
        if hook in _PROTECTIONS:
            raise DusError(f"The plugin '{plugin}' failed in `{hook}`, so nothing was run: {error}") from error

    def crashed(self, plugin: str, error: BaseException) -> None:
        problem = str(error) if isinstance(error, DusError) else f"{type(error).__name__}: {error}"
        said = problem + getattr(error, "sqlite_errorname", "")
        problem = _DISK_FULL if any(words in said for words in _NO_ROOM) else problem
        if self._plugins.is_essential(plugin):
            self._blocking[plugin] = problem
        if problem == _DISK_FULL:  # no fault of the plugin's
            self._session.notify(f"The disk is full, so '{plugin}' could not save its work.", "error", once=True)
        elif plugin not in self._reported:
            self._reported.add(plugin)
            where = self._session.engine.record_crash(plugin, error, self._session.redactor)
            self._session.notify(f"The plugin '{plugin}' failed: {problem}{where}", "error")

    async def blocker(self) -> str | None:
        """Why work cannot go on: an essential plugin crashed, and the user will not go on without it."""
        while self._blocking:
            plugin, problem = self._blocking.popitem()
            if problem == _DISK_FULL:
                self._blocking.clear()
                return _DISK_FULL
            title = f"The essential plugin '{plugin}' failed: {problem}"
            options = [
                Option(id="stop", label="Stop", recommended=True),
                Option(id="waive", label="Go on without it"),
            ]
            answer = await self._session.ask(Asked(title=title, options=options))
            if not answer or answer.option != "waive":
                return f"{title}. Fix the cause, or switch it off with `dus plugins disable {plugin}`."
            self._waived.add(plugin)
        return None


def _listed(answer: Any) -> list[Any]:
    # Exact types: several answers are named tuples.
    return [] if answer is None else list(answer) if type(answer) in (list, tuple) else [answer]
