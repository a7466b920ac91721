"""Lists, searches, rewinds, branches and exports sessions."""

from duscode.api import Command, Session, User, hook


@hook
def commands() -> list[Command]:
    from duscode_history import managing, rewinding, transfer

    return [*managing.COMMANDS, *rewinding.COMMANDS, *transfer.COMMANDS]


@hook(trylast=True)
def before_message(session: Session, message: User) -> None:
    """A message that is sent again gets its attachments back, which a UI's text cannot carry."""
    if waiting := (session.log.facts("resend") or [None])[-1]:
        earlier = session.log.entries.get(waiting["entry"])
        session.remember("resend", None)
        if isinstance(earlier, User) and waiting["text"].strip() == message.text.strip():
            names = {attachment.name for attachment in message.attachments}
            message.attachments += [attachment for attachment in earlier.attachments if attachment.name not in names]
            message.images += [image for image in earlier.images if image not in message.images]
