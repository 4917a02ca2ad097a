"""Validates stored state while it is restored, so that a damaged file fails before it runs.

Every function raises a ValueError that names the invalid field.
"""

import math
import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
from numpy.typing import NDArray

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


def validate_saved_state[Owner, State](
    restore: Callable[[Owner, State], None],
) -> Callable[[Owner, State], None]:
    """Decorate a `restore` method, so that it validates `saved` against its type annotation."""

    @wraps(restore)
    def validate_and_restore(owner: Owner, saved: State) -> None:
        validate_type(saved, get_type_hints(restore, include_extras=True)["saved"])
        restore(owner, saved)

    return validate_and_restore


def validate_type(value: object, annotation: Any) -> None:
    """Check that the decoded JSON `value` matches `annotation`, and that its numbers are finite.

    A list matches a tuple type, and a dict matches a TypedDict or a dataclass.
    """
    if get_origin(annotation) is Union and all(map(is_typeddict, get_args(annotation))):
        # msgspec does not support a union of TypedDicts, so each member is tried in turn.
        *other_members, annotation = get_args(annotation)
        for member in other_members:
            with suppress(ValueError):
                return validate_type(value, member)
    type_name = getattr(annotation, "__name__", "value")
    try:
        converted = msgspec.convert(value, annotation, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        reason, _, path = str(error).removesuffix("`").partition(" - at `$")
        actual_repr = reprlib.repr(_get_element(value, path))
        raise ValueError(
            f"Field '{type_name}{path}' is invalid. {reason}: {actual_repr}."
        ) from None
    _require_finite_numbers(value, converted, type_name)
    return None


def require_valid(condition: object, field: str, expected: str, actual: object = ...) -> None:
    """Raise a ValueError that names `field` and describes `expected`, unless `condition` holds.

    The message includes an abbreviated repr of `actual`, if that is passed.
    """
    if not condition:
        value = "invalid" if actual is ... else reprlib.repr(actual)
        raise ValueError(f"Field {field!r} is {value}; expected {expected}.")


def restore_array(
    array: NDArray[Any],
    saved: NDArray[Any],
    low: float = -math.inf,
    high: float = math.inf,
    *,
    field: str,
) -> None:
    """Copy `saved` into `array`, if its shape and dtype kind match and it is in [`low`, `high`]."""
    if (saved.shape, saved.dtype.kind) != (array.shape, array.dtype.kind):
        raise ValueError(
            f"Field {field!r} has shape {saved.shape} and dtype {saved.dtype}; "
            f"expected {array.shape} and {array.dtype}."
        )
    if (outliers := saved[~((low <= saved) & (saved <= high))]).size:
        raise ValueError(f"Field {field!r} contains {outliers[0]}; expected {low} to {high}.")
    array[:] = saved


def _get_element(value: Any, path: str) -> object:
    """Return the element at a msgspec `path`, such as ".a[0]", or its deepest known container."""
    with suppress(LookupError, TypeError):
        for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path.partition("[...]")[0]):
            value = value[key or int(index)]
    return value


def _require_finite_numbers(value: Any, converted: Any, path: str) -> None:
    """Reject NaN, infinities and integers above 64 bits, all of which msgspec accepts.

    msgspec does not copy a container that is declared as `Any`, so those are skipped.
    """
    if isinstance(value, int | float):
        limit = math.inf if isinstance(value, float) else 2**63
        require_valid(abs(value) < limit, path, "a finite 64-bit number", value)
    elif value is not converted and isinstance(value, dict):
        fields = converted if isinstance(converted, dict) else vars(converted)
        for key in fields.keys() & value.keys():
            _require_finite_numbers(value[key], fields[key], f"{path}.{key}")
    elif value is not converted and isinstance(value, list | tuple):
        for index, element in enumerate(value):
            _require_finite_numbers(element, converted[index], f"{path}[{index}]")
