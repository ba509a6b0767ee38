"""Time zones, and the dates and times that have them."""

from __future__ import annotations

import datetime
import functools
import importlib
import sys
from typing import Any

from autograder.wire.parts import NotPlain, Packed, WireError

TAG = b"z"


def take_apart(zone: Any) -> Packed:
    kind = type(zone)
    if kind is datetime.timezone:
        return Packed(TAG, ("fixed", *zone.__getinitargs__()))
    if kind is getattr(sys.modules.get("zoneinfo"), "ZoneInfo", None) and zone.key in _names():
        return Packed(TAG, ("zoneinfo", zone.key))
    if kind.__module__ == "dateutil.tz.tz" and kind.__name__ == "tzutc":
        return Packed(TAG, ("dateutil",))
    if kind.__module__ == "dateutil.tz.tz" and kind.__name__ == "tzoffset":
        return Packed(TAG, ("dateutil", zone.tzname(None), zone.utcoffset(None)))
    pytz = sys.modules.get("pytz")  # pandas 2 makes its zones with this.
    if pytz and kind.__module__.partition(".")[0] == "pytz" and isinstance(zone, pytz.BaseTzInfo):
        # pytz has one object for each offset that a place has ever had.
        offsets = [key for key, each in getattr(zone, "_tzinfos", {}).items() if each is zone]
        return Packed(TAG, ("pytz", zone.zone, *offsets))
    raise NotPlain


def assemble(parts: list[Any]) -> Any:
    match parts:
        case ["fixed", datetime.timedelta() as offset]:
            return datetime.timezone(offset)
        case ["fixed", datetime.timedelta() as offset, str(name)]:
            return datetime.timezone(offset, name)
        case ["zoneinfo", str(name)] if name in _names():
            return importlib.import_module("zoneinfo").ZoneInfo(name)
        case ["dateutil"]:
            return importlib.import_module("dateutil.tz").tzutc()
        case ["dateutil", str() | None as name, datetime.timedelta() as offset]:
            return importlib.import_module("dateutil.tz").tzoffset(name, offset)
        case ["pytz", str(name), *offsets]:
            pytz = importlib.import_module("pytz")
            if name in pytz.all_timezones_set:
                return pytz.timezone(name)._tzinfos[offsets[0]] if offsets else pytz.timezone(name)
    raise WireError("the message holds a time zone of no known kind")


@functools.cache
def _names() -> set[str]:
    """ZoneInfo turns a name into a path or an import, so it is only given names from this list."""
    import zoneinfo

    return zoneinfo.available_timezones()


def moment_parts(moment: datetime.datetime | datetime.time) -> tuple[Any, ...]:
    """A zone of no known kind, such as a student's own, is reduced to its offset at that moment."""
    if moment.tzinfo is None:
        return moment.isoformat(), moment.fold, None
    try:
        return moment.replace(tzinfo=None).isoformat(), moment.fold, take_apart(moment.tzinfo)
    except NotPlain:
        return moment.isoformat(), moment.fold, None


def moment(kind: Any, text: str, fold: int, zone: datetime.tzinfo | None) -> Any:
    value = kind.fromisoformat(text)
    return value.replace(fold=fold, tzinfo=zone or value.tzinfo)
