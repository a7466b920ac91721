"""Facts about the whole index, worked out while writing so that a request need not."""

import os
from collections import Counter
from posixpath import dirname

from duscode_index.store import Kind, Store, stamp

_PROBES = 400  # about a millisecond of `stat`


def outline(store: Store) -> str:
    files = store.execute("SELECT path, kind, language FROM files WHERE kind != ?", (Kind.SECRET,)).fetchall()
    languages = Counter(language for _, kind, language in files if kind == Kind.SOURCE and language)
    tops = Counter(path.partition("/")[0] + "/" * ("/" in path) for path, _, _ in files if not path.startswith("."))
    folders = [f"{name} ({count})" for name, count in tops.most_common() if name.endswith("/")]
    loose = [name for name in sorted(tops) if not name.endswith("/")]
    count = f"{len(files):,} file{'s' * (len(files) != 1)}"
    lines = [count + "".join(f", {name}" for name, _ in languages.most_common(4)) + "."]
    lines += ["Top level: " + " ".join(folders[:12] + loose[:12])] * bool(tops)
    query = "SELECT path, line, text FROM entries e JOIN files ON id = file WHERE e.kind = ? ORDER BY length(path), id"
    for kind in ("script", "main", "page", "route"):
        if found := store.execute(query, (kind,)).fetchall():
            shown = [text.partition(":")[0] if kind == "script" else text or path for path, _, text in found[:6]]
            more = f" and {len(found) - 6} more" * (len(found) > 6)
            lines.append(f"{kind.title()}s: {', '.join(dict.fromkeys(shown))}{more}")
    return "\n".join(lines)


def probes(store: Store, root: str, before: dict[str, int]) -> dict[str, int]:
    """Stamps that show cheaply whether the index is behind: all of a small project, the likeliest of a large one.

    A folder's stamp changes when a file in it is added or removed. `before` has those taken ahead of the listing.
    """
    stamps = dict(store.execute("SELECT path, stamp FROM files ORDER BY kind, id"))
    recent = [path for path in store.fact("recent", []) if path in stamps]
    folders = folders_of(list(stamps))
    if len(stamps) + len(folders) > _PROBES:
        shallow = sorted(folders, key=lambda folder: folder.count("/"))[:40]
        stamps, folders = {path: stamps[path] for path in recent}, [*map(dirname, recent), *shallow]
    stamps |= {folder: before.get(folder) or stamp(os.path.join(root, folder)) for folder in folders}
    return stamps | {path: value for path, value in before.items() if os.path.isabs(path)}


def folders_of(paths: list[str]) -> list[str]:
    folders = {"": None}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in folders:
            folders[path] = None
    return list(folders)
