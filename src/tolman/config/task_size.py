"""The size of a task, from which algorithms choose the sizes and rates that are left open."""

from __future__ import annotations

from dataclasses import dataclass

TINY = 12  # inputs and outputs together
LARGE = 100
SMALL_IMAGE = 1024  # values
MANY = 256  # copies


@dataclass(frozen=True)
class TaskSize:
    """What is known about a task before any network is built.

    Attributes:
        inputs: The number of values in an observation, with categories counted one-hot. Of a part
            whose size varies, one element counts.
        outputs: The number of continuous values and discrete choices in an action.
        has_images: Whether a part of the observation is read by a convolutional network.
        recorded: The number of rows in the run's data set.
        copies: The number of copies of the environment.
        is_discrete: Whether an action has discrete choices alone.
        is_recurrent: Whether the run gives its networks a recurrent layer.
    """

    inputs: int
    outputs: int
    has_images: bool
    recorded: int
    copies: int = 1
    is_discrete: bool = False
    is_recurrent: bool = False

    @property
    def has_many_copies(self) -> bool:
        """Whether it has hundreds or thousands of copies, as a batched simulator does."""
        return self.copies >= MANY

    @property
    def has_small_images(self) -> bool:
        """Whether it has images of as few values as the board or the grid of a small game."""
        return self.has_images and self.inputs <= SMALL_IMAGE

    @property
    def is_tiny(self) -> bool:
        """Whether it has as few inputs and outputs as a classic control task."""
        return not self.has_images and self.inputs + self.outputs <= TINY

    @property
    def is_large(self) -> bool:
        """Whether it has as many vector inputs and outputs as a humanoid."""
        return not self.has_images and self.inputs + self.outputs >= LARGE
