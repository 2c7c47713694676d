"""The interface of an analysis stage."""

from typing import Protocol, TypeVar

InputT = TypeVar("InputT", contravariant=True)
CheckpointT = TypeVar("CheckpointT", covariant=True)
OutputT = TypeVar("OutputT", covariant=True)


class AnalysisStage(Protocol[InputT, CheckpointT, OutputT]):
    """An incremental computation over the frames of one position.

    A stage is constructed from its last checkpoint. One that is rebuilt from `checkpoint` after
    any input must produce the same outputs as one that was never interrupted; this makes live,
    resumed and offline analysis identical.
    """

    @property
    def checkpoint(self) -> CheckpointT:
        """All the state that later outputs depend on."""

    def advance(self, stage_input: InputT, /) -> OutputT:
        """Process the next input, and update the state."""
