"""Collects the page's strings: python plugins/ui/webui/catalogue.py rewrites locales/en.json."""

import json
import re
from pathlib import Path

PAGE = Path(__file__).parent / "src/duscode_webui/page"


def catalogue():
    found = {
        text for script in PAGE.glob("*.js") for text in re.findall(r'\bt\(\s*"([^"]+)"', script.read_text("utf-8"))
    }
    return json.dumps({text: text for text in sorted(found)}, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    (PAGE / "locales/en.json").write_text(catalogue(), "utf-8")
