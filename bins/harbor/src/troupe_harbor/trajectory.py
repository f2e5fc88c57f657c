"""Processes an exported trajectory on the host."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from harbor.models.agent.context import AgentContext, ModelUsage
from harbor.models.trajectories import Metrics, Trajectory


def _with_subagents(trajectory: Trajectory) -> Iterator[Trajectory]:
    yield trajectory
    for child in trajectory.subagent_trajectories or []:
        yield from _with_subagents(child)


def relocate_images(trajectory: Trajectory) -> None:
    """Makes the container's image paths relative to the log folder: sessions/ID/blobs/HASH."""
    for step in (step for agent in _with_subagents(trajectory) for step in agent.steps):
        results = step.observation.results if step.observation else []
        for content in [step.message, *(result.content for result in results)]:
            for part in content if isinstance(content, list) else []:
                if part.source:
                    part.source.path = "/".join(PurePosixPath(part.source.path).parts[-4:])


def fill_context(context: AgentContext, trajectory: Trajectory) -> None:
    """Copies the trajectory's usage and outcome into Harbor's context."""
    if totals := trajectory.final_metrics:
        context.n_input_tokens = totals.total_prompt_tokens
        context.n_cache_tokens = totals.total_cached_tokens
        context.n_output_tokens = totals.total_completion_tokens
        context.cost_usd = totals.total_cost_usd
    context.model_usage = _usage_by_model(trajectory)
    outcome = (trajectory.extra or {}).get("outcome")
    context.metadata = {"session_id": trajectory.session_id, "outcome": outcome}


def _usage_by_model(trajectory: Trajectory) -> dict[str, ModelUsage]:
    """Harbor's own sum covers only agent steps, so it would miss summaries and failed attempts."""
    usage: dict[str, ModelUsage] = {}
    for agent in _with_subagents(trajectory):
        extra = agent.final_metrics.extra if agent.final_metrics else None
        for model, fields in (extra or {}).get("own_by_model", {}).items():
            spent = Metrics.model_validate(fields)
            total = usage.setdefault(model, ModelUsage(cost_usd=0.0))
            total.n_input_tokens += spent.prompt_tokens or 0
            total.n_cache_tokens += spent.cached_tokens or 0
            total.n_output_tokens += spent.completion_tokens or 0
            if total.cost_usd is None or spent.cost_usd is None:
                total.cost_usd = None
            else:
                total.cost_usd += spent.cost_usd
    return usage
