"""Every error that Plait raises on purpose."""


class PlaitError(Exception):
    """The root of the tree. The message names the cause and is fit to show a user."""


class ModelError(PlaitError):
    """The model cannot be read, or uses something that Plait cannot run."""


class InputError(PlaitError):
    """The caller's feeds, fetch list or options do not fit the model."""


class MemoryLimitError(InputError):
    """The feeds would need more memory than a run may use."""


class RunError(PlaitError):
    """A node failed for a reason that is not known to be the caller's."""


class CancelledError(PlaitError):
    """The caller stopped the run."""


class DeadlineError(CancelledError):
    """The run passed its deadline."""
