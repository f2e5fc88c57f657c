"""The options that `--agent-kwarg` accepts."""

from pathlib import Path
from typing import Annotated, Literal, Self

from harbor.agents.options import Cli, InstalledAgentOptions
from pydantic import Field, model_validator

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Options(InstalledAgentOptions):
    binary: Path | None = Field(
        default=None, description="A Linux build of troupe to upload. Unset: the one on PATH."
    )
    git_url: str | None = Field(
        default=None, description="A repository to build troupe from, in the container."
    )
    git_ref: str | None = Field(
        default=None, description="Its branch, tag or full commit hash. Unset: HEAD."
    )
    config: Path | None = Field(default=None, description="A config.toml for Troupe.")
    reasoning_effort: Annotated[Effort | None, Cli("-r")] = Field(
        default=None, description="Unset: the model's default."
    )
    tool_mode: Annotated[Literal["script", "direct", "both"] | None, Cli("--tool-mode")] = Field(
        default=None, description="Unset: from the model's profile."
    )
    max_cost: Annotated[float | None, Cli("--max-cost")] = Field(
        default=None, gt=0, description="A budget in US dollars."
    )
    max_tokens: Annotated[int | None, Cli("--max-tokens")] = Field(
        default=None, gt=0, description="A budget of input and output tokens."
    )
    max_turns: Annotated[int | None, Cli("--max-turns")] = Field(
        default=None, gt=0, description="A budget of responses."
    )
    max_time: Annotated[str | None, Cli("--max-time")] = Field(
        default=None, description="A budget of time, such as 10m."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.git_ref and not self.git_url:
            raise ValueError("git_ref needs git_url")
        if sum(map(bool, (self.binary, self.git_url, self.skip_install))) > 1:
            raise ValueError("give only one of binary, git_url and skip_install")
        return self
