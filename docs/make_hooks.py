"""Prints docs/hooks.md from the docstrings of `duscode.hooks`: python docs/make_hooks.py > docs/hooks.md"""

import ast
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "core/src/duscode/hooks.py"


def reference() -> str:
    module = ast.parse(SOURCE.read_text(encoding="utf-8"))
    classes = {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}
    introduction = (ast.get_docstring(module) or "").partition("\n\n")[2]
    parts = ["# Hooks", "<!-- Made by docs/make_hooks.py; change the docstrings instead. -->", introduction]
    for hook in classes.pop("Hooks").body:
        if isinstance(hook, ast.FunctionDef | ast.AsyncFunctionDef) and hook.returns:
            keyword = "async def" if isinstance(hook, ast.AsyncFunctionDef) else "def"
            arguments = ", ".join(map(ast.unparse, hook.args.args[1:]))
            signature = f"{keyword} {hook.name}({arguments}) -> {ast.unparse(hook.returns)}"
            parts += [f"## `{hook.name}`", f"```python\n{signature}\n```", ast.get_docstring(hook) or ""]
    rows = ["| Answer | Fields | Meaning |", "|---|---|---|"]
    for name, answer in classes.items():
        fields = [ast.unparse(line.target) for line in answer.body if isinstance(line, ast.AnnAssign)]
        fields += [arg.arg for line in answer.body if isinstance(line, ast.FunctionDef) for arg in line.args.args[1:]]
        rows.append(f"| `{name}` | `{', '.join(fields)}` | {ast.get_docstring(answer) or ''} |")
    return "\n\n".join([*parts, "## Answers", "\n".join(rows)]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
