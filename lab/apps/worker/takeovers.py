"""A person's takeovers in the Teach view. They run in Play's worker, which has no numpy."""

from typing import Final, TypedDict

from lab.apps.worker.attempt import PlayFrame, make_tick_trajectory
from lab.apps.worker.episodes import Playback, replay_inputs
from lab.errors import LabError
from lab.evaluation.takeover import REACTION_DECISIONS, Failure, Outcome, Takeover
from lab.formats.demo import write_demo
from lab.formats.documents import compute_content_id
from lab.games.catalogue import GAMES
from lab.games.interface import Level, require_playable

_MAX_IDLE_TICKS: Final = 240
_ATTEMPTS_PER_REWIND: Final = 2


class FailureMessage(TypedDict):
    """A `Failure` as plain data."""

    game: str
    level_name: str
    level_text: str
    actions: bytes
    is_stall: bool


class EpisodeExcerpt(Playback):
    """An episode up to, and without, any respawn. It is shown from about `start_tick`."""

    start_tick: int


class TakeoverOpening(EpisodeExcerpt):
    frame: PlayFrame


class TakeoverFrame(PlayFrame):
    outcome: Outcome


class DemoFile(TypedDict):
    id: str
    data: bytes


def encode_failure(failure: Failure) -> FailureMessage:
    level = failure.level
    return {
        "game": level.game,
        "level_name": level.name,
        "level_text": level.text,
        "actions": bytes(failure.actions),
        "is_stall": failure.is_stall,
    }


def decode_failure(message: FailureMessage) -> Failure:
    level = GAMES[message["game"]].parse_level(message["level_text"], message["level_name"])
    return Failure(level, message["actions"], message["is_stall"])


def build_excerpt(level: Level, inputs: bytes, start_tick: int, has_died: bool) -> EpisodeExcerpt:
    return {**replay_inputs(level, inputs[:-1] if has_died else inputs), "start_tick": start_tick}


class Takeovers:
    def __init__(self) -> None:
        self._current_takeover: Takeover | None = None
        self._idle_ticks = 0
        self._pose: tuple[int, ...] = ()

    def begin_takeover(self, message: FailureMessage, attempt_index: int) -> TakeoverOpening:
        """Rewind the failure, and return it for replay. Every second attempt rewinds further."""
        game, failure = require_playable(GAMES[message["game"]]), decode_failure(message)
        takeover = Takeover(
            game, failure, attempt_index // _ATTEMPTS_PER_REWIND, REACTION_DECISIONS
        )
        self._current_takeover, self._idle_ticks = takeover, 0
        self._pose = takeover.playthrough.pose()
        inputs = game.inputs_of(failure.level, message["actions"])
        excerpt = build_excerpt(failure.level, inputs, takeover.start_tick, not failure.is_stall)
        return {**excerpt, "frame": self.advance(b"")}

    def advance(self, nibbles: bytes) -> TakeoverFrame:
        """Play one tick for each of `nibbles`. A failed attempt keeps its last living pose."""
        takeover, previous_pose, is_unattended = self._takeover, self._pose, False
        playthrough = takeover.playthrough
        for nibble in nibbles:
            if takeover.outcome != "playing":
                break
            previous_pose = self._pose
            if takeover.tick(nibble) != "failed":
                self._pose = playthrough.pose()
            self._idle_ticks = 0 if nibble else self._idle_ticks + 1
            is_unattended |= self._idle_ticks == _MAX_IDLE_TICKS
        return {
            "runner": make_tick_trajectory(previous_pose, playthrough, self._pose),
            "ghost": None,
            "nibble": nibbles[-1] if nibbles else 0,
            "is_unattended": is_unattended,
            "outcome": takeover.outcome,
        }

    def export_demo(self, teacher_seconds: float) -> DemoFile:
        """Return the passed attempt. `teacher_seconds` includes the failed attempts before it."""
        metadata = {"source": "player", "teacher_seconds": round(teacher_seconds, 2)}
        if self._takeover.outcome != "passed" or not (
            demo := self._takeover.build_recording(metadata)
        ):
            raise LabError("The attempt has not passed the obstacle.")
        file_bytes = write_demo(demo)
        return {"id": compute_content_id(file_bytes), "data": file_bytes}

    @property
    def _takeover(self) -> Takeover:
        if not self._current_takeover:
            raise LabError("No takeover has begun.")
        return self._current_takeover
