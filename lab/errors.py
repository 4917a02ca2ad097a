"""Defines the errors that the interfaces show to users without a traceback."""


class LabError(Exception):
    """An error that the user can fix. The message names the cause."""

    setting: str | None = None

    def __init__(self, message: str, setting: str | None = None) -> None:
        """`setting` names the setting at fault, so that a form can show `message` at its field."""
        super().__init__(message)
        self.setting = setting


class InapplicableSetting(LabError):
    """`setting` does not exist for the learner, or has no effect with the other settings."""


class UnknownGame(LabError):
    """A game is not registered here. It may exist where its code is installed or imported."""
