"""Leaving plan mode, which is the user's decision."""

from pydantic import Field

from duscode.api import Args, Asked, Call, Effect, Option, Result, Text, Tool
from duscode_modes.settings import MEANINGS, ModeSettings


class PlanArgs(Args):
    plan: str = Field(min_length=1, description="The whole plan, in Markdown")


class LeavePlan(Tool[PlanArgs]):
    name, args, listing = "leave_plan", PlanArgs, "by_name"
    description = "Show your plan to the user. If they approve it, plan mode ends and you carry it out."

    def effects(self, args: PlanArgs, call: Call) -> list[Effect]:
        return []

    def title(self, args: PlanArgs) -> str:
        return args.plan.strip().partition("\n")[0].lstrip("# ")

    async def run(self, args: PlanArgs, call: Call) -> Result | str:
        session = call.session
        if session.settings(ModeSettings).mode != "plan":
            return "This is not plan mode. Go ahead."
        options = [
            Option(
                id=mode, label=f"Carry it out in {mode} mode", detail=MEANINGS[mode], recommended=mode == "workspace"
            )
            for mode in ("workspace", "ask", "auto")
        ]
        options.append(Option(id="plan", label="Keep planning"))
        body = Text(text=args.plan, format="markdown")
        question = Asked(title="Carry out this plan?", body=[body], options=options, free_text=True, call=call.id)
        if session.owner or not (answer := await session.ask(question)):  # a worker stays as it was made
            return "Nobody is here to approve it, so plan mode stays. Give the whole plan as your answer."
        said = f" They said: {answer.text}" if answer.text else ""
        if answer.option in ("", "plan"):
            return Result(status="rejected", text=f"The user did not approve the plan; plan mode stays.{said}")
        session.configure(mode=answer.option)
        return f"The user approved the plan. Carry it out.{said}"
