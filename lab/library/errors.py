"""The library errors that callers distinguish from an invalid file."""

from typing import Final

from lab.errors import LabError


class NotFoundError(LabError):
    """The requested item does not exist, or has been deleted."""


class ForbiddenError(LabError):
    """The user is not permitted to perform the operation."""


class OutdatedError(LabError):
    """The library already stores a later state of the same run."""


class DeletedError(LabError):
    """The owner has deleted the item that is being added."""


class FullError(LabError):
    """The library has reached its capacity, or its disk is full."""


class UnavailableError(LabError):
    """The library's database cannot be used at present."""


STATUS_CODES: Final[dict[type[LabError], int]] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    OutdatedError: 409,
    DeletedError: 410,
    UnavailableError: 503,
    FullError: 507,
}
"""The HTTP status of each error. The browser's library uses the same codes."""
