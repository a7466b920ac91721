"""The build hook that makes `duscode` depend on the kernel and on every plugin in this tree."""

import os
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Members(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        root = Path(self.root)
        manifests = [root / "core/pyproject.toml", *sorted(root.glob("plugins/*/*/pyproject.toml"))]
        metadata["dependencies"] = [_requirement(manifest) for manifest in manifests]


def _requirement(manifest: Path) -> str:
    project = tomllib.loads(manifest.read_text(encoding="utf-8"))["project"]
    if os.environ.get("DUSCODE_RELEASE"):  # a wheel for others must not hold the builder's paths
        return f"{project['name']}=={project['version']}"
    return f"{project['name']} @ {manifest.parent.as_uri()}"
