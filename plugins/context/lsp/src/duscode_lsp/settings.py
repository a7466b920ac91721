"""The plugin's settings."""

from typing import Annotated

from pydantic import Field

from duscode.api import Convenience, Group, Settings
from duscode_lsp import Defaults


class LspOptions(Group):
    servers: dict[str, bool] = Field({}, description="Switches servers off by name")
    timeout: float = Field(
        Defaults.timeout, gt=0, description="Seconds that one check may take, a server's start included"
    )
    wait: float = Field(Defaults.wait, ge=0, description="Seconds that the step after an edit waits for its check")


class LspSettings(Settings):
    lsp: Annotated[bool | LspOptions, Convenience] = Field(True, description="Checks edits with language servers")
