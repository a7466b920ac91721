"""The checklist that the model keeps for a task of several steps."""

from typing import Any, Literal

from duscode.api import Args, Call, Checklist, Effect, Tool


class Step(Args):
    text: str
    status: Literal["pending", "active", "done"] = "pending"


class PlanArgs(Args):
    steps: list[Step]


class PlanTool(Tool[PlanArgs]):
    name, args = "plan", PlanArgs
    description = "Show the user a checklist for a task of several steps. Send all of it again as it changes."

    def effects(self, args: PlanArgs, call: Call) -> list[Effect]:
        return []

    def title(self, args: PlanArgs) -> str:
        return f"{sum(step.status == 'done' for step in args.steps)} of {len(args.steps)} done"

    async def run(self, args: PlanArgs, call: Call) -> str:
        steps: list[Any] = [(step.status, step.text) for step in args.steps]
        call.session.remember("plan", {"task": call.task and call.task.id, "steps": steps})
        call.session.show(Checklist(items=steps), key="plan")
        return "The plan is shown."
