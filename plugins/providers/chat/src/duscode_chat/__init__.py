"""Models behind the Chat Completions API: any OpenAI-compatible server."""

from duscode.api import Provider, Secret, Session, hook


@hook
def providers(session: Session) -> Provider:
    from duscode_chat.provider import ChatProvider

    return ChatProvider(session)


@hook
def secrets(session: Session) -> Secret:
    return Secret(session.env.get("CUSTOM_API_KEY", "").strip())
