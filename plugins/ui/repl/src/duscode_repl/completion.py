"""Shell completion. Each script asks `dus` itself, so the commands of every plugin and project complete."""

import re
from contextlib import suppress

from duscode.api import Start
from duscode.commands import Parser
from duscode.protocol import RequestFailed
from duscode.terminal import UI
from duscode.views import printable

SCRIPTS = {
    "bash": r"""# Add to ~/.bashrc: eval "$(dus completion bash)"
_dus() {
  local word rest
  COMPREPLY=()
  while IFS=$'\t' read -r word rest; do
    COMPREPLY+=("$word")
  done < <(dus completion bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _dus dus
""",
    "zsh": r"""#compdef dus
# Add to ~/.zshrc, after compinit: eval "$(dus completion zsh)"
_dus() {
  local -a found
  found=(${(f)"$(dus completion zsh --line="${(j: :)words[1,CURRENT]}" 2>/dev/null)"})
  found=("${(@)found//:/\\:}")
  found=("${(@)found/$'\t'/:}")
  _describe dus found || _files
}
compdef _dus dus
""",
    "fish": r"""# Add to ~/.config/fish/config.fish: dus completion fish | source
complete -c dus -f -a '(dus completion fish --line=(commandline -cp | string collect) 2>/dev/null)'
complete -c dus -l add-dir -r -a '(__fish_complete_directories)'
""",
}
_SAFE_WORD = re.compile(r"[\w.:/+-]+")  # a shell inserts it as it is
_FLAG = re.compile(r"^  (?:-\w(?: \S+)?, )?(--[\w-]+)(?: (\S+))?\s+(?!-)(.*)", re.MULTILINE)


async def run(start: Start) -> int:
    text = SCRIPTS[start.args.shell]
    if (line := start.args.line) is not None:
        *before, word = line.split()[1:] + [""] * (line[-1:].isspace() or len(line.split()) < 2)
        found = await _candidates(start, before, word)
        rows = (
            f"{name}\t{help}" for name, help in found.items() if name.startswith(word) and _SAFE_WORD.fullmatch(name)
        )
        text = "".join(printable(row.replace("\n", " ")) + "\n" for row in sorted(rows))
    await start.terminal.write(start.terminal.stdout, text)
    return 0


async def _candidates(start: Start, before: list[str], word: str) -> dict[str, str]:
    uis: dict[str, UI] = {ui.name: ui for ui in start.engine.plugins.collect("uis")}
    session = (await start.client.request("session/open", **start.opening))["session"]

    async def data_of(*words: str) -> list[dict[str, str]]:
        with suppress(RequestFailed):
            return (await start.client.request("command/run", session=session, words=words))["data"] or []
        return []

    match before[-1:]:
        case ["completion"]:
            return dict.fromkeys(SCRIPTS, "")
        case ["-s" | "--session"]:
            return {found["id"]: found.get("title") or "" for found in await data_of("sessions")}
        case ["--mode"]:
            return dict.fromkeys(("plan", "ask", "workspace", "auto"), "")
    if not word.startswith("-"):
        commands = {c["name"]: c["help"] for c in await start.client.request("command/list", session=session)}
        commands |= {name: ui.help for name, ui in uis.items() if name} | {"help": "List the commands"}
        depth = len(before)
        below = [name.split() for name in commands if name.split()[:depth] == before and len(name.split()) > depth]
        return {name[depth]: commands.get(" ".join(name[: depth + 1]), "") for name in below}
    if ui := uis.get("" if not before or before[0].startswith("-") else before[0]):
        ui.add_arguments(parser := Parser())
        flags = {name: help for name, _, help in _FLAG.findall(parser.format_help())}
        if ui.opens_session:
            flags |= {flag.names[-1]: flag.help for flag in start.engine.plugins.collect("flags")}
            flags |= {"--continue": "continue the last session here", "--session": "continue this session"}
        return flags
    flags = {"--json": "print data"}
    try:
        await start.client.request("command/run", session=session, words=[*before, "--help"])
    except RequestFailed as usage:
        flags |= {name: help for name, _, help in _FLAG.findall(str(usage))}
    return flags
