"""The web_search tool, on the search service that the user set up."""

import html
import re
from urllib.parse import urlencode, urlsplit

from duscode.api import Args, Call, ProviderError, Reach, Tool, ToolError
from duscode.http import get_json
from duscode_web import MATERIAL, key_of
from duscode_web.settings import SearchService, WebSettings

_BRAVE = "https://api.search.brave.com/res/v1/web"
_MOST_RESULTS = 10


class SearchArgs(Args):
    query: str


class WebSearch(Tool[SearchArgs]):
    name, args, concurrent = "web_search", SearchArgs, True
    description = "Search the web. Gives titles, addresses and excerpts."

    def effects(self, args: SearchArgs, call: Call) -> list[Reach]:
        place = urlsplit(_service(call)[1])
        return [Reach(place.hostname or "", place.port)]

    async def run(self, args: SearchArgs, call: Call) -> str:
        service, base = _service(call)
        brave = service.service == "brave"
        headers = {"accept": "application/json"} | (
            {"x-subscription-token": key_of(service, call.session)} if brave else {}
        )
        query = urlencode({"q": args.query} | ({} if brave else {"format": "json"}))
        try:
            answer = await get_json(call.session, f"{base}/search?{query}", headers)
            results = (answer.get("web", {}) if brave else answer).get("results", [])
        except (ProviderError, AttributeError) as error:
            advice = "Check its key." if brave else "SearXNG needs `json` among its search formats."
            raise ToolError(
                f"The search failed. {error if isinstance(error, ProviderError) else ''} {advice}"
            ) from error
        lines = [_excerpt(found) for found in results[:_MOST_RESULTS]]
        return "\n\n".join([MATERIAL, *lines]) if lines else "No results."


def _service(call: Call) -> tuple[SearchService, str]:
    service = call.session.settings(WebSettings).search
    if not service or not (base := service.url or _BRAVE * (service.service == "brave")):
        raise ToolError("The setting `search.url` must name the SearXNG instance.")
    return service, base.rstrip("/").removesuffix("/search")


def _excerpt(found: dict[str, str]) -> str:
    text = f"{found.get('title')}\n{found.get('url')}\n{found.get('description') or found.get('content') or ''}"
    return html.unescape(re.sub(r"</?(strong|b)>", "", text))[:1000]
