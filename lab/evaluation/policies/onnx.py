"""An ONNX file as a policy. It requires onnxruntime."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from lab.errors import LabError
from lab.evaluation.policies.actor import NetworkPolicy
from lab.evaluation.policies.interface import ExternalModel, Policy
from lab.evaluation.policies.onnx_inputs import Encoding, find_encoding
from lab.evaluation.policies.onnx_outputs import OutputDecoder
from lab.formats.model import hash_model, parse_count, resolve_model_game
from lab.formats.onnx_reader import embed_external_data, get_action_format, get_output_operator
from lab.games.catalogue import GAMES
from lab.games.seen_levels import SeenLevels
from lab.nn import Array


@dataclass(frozen=True, eq=False)
class OnnxModel(ExternalModel):
    """An ONNX model whose inputs are the observation. Its first output is logits or an action."""

    kinds = ("onnx",)

    data: bytes
    """The complete model, which refers to no external data."""
    source_name: str
    session: Any
    encoding: Encoding
    decoder: OutputDecoder
    state_size: int
    """The size of its recurrent state, or 0."""

    @property
    def hash(self) -> str:
        return hash_model(self.data)

    def make_policy(self, sampled: bool) -> Policy:
        return _OnnxPolicy(self, sampled)


def read_onnx(file_bytes: bytes, source_name: str, game_name: str = "") -> OnnxModel:
    """Open an ONNX model. It reads no file, so any external data must already be embedded.

    A model that does not name its game is of `game_name`, or else of Skyline.
    """
    session = _create_session(embed_external_data(file_bytes, None, source_name), source_name)
    metadata, inputs = session.get_modelmeta().custom_metadata_map, session.get_inputs()
    game = (
        resolve_model_game(metadata, source_name)
        if "game" in metadata
        else GAMES[game_name or "skyline"]
    )
    state_size = 0
    has_next_state = any(output.name == "next_state" for output in session.get_outputs())
    if has_next_state and len(inputs) > 1 and inputs[-1].name == "state":
        state_shape = inputs.pop().shape
        if len(state_shape) != 2 or not isinstance(state_size := state_shape[1], int):
            raise LabError(
                f"{source_name}'s state has shape {state_shape}; expected [batch, units]."
            )
    return OnnxModel(
        game,
        file_bytes,
        source_name,
        session,
        find_encoding(game, inputs, metadata, source_name),
        OutputDecoder(
            game,
            get_action_format(file_bytes, source_name),
            get_output_operator(file_bytes, source_name),
            source_name,
        ),
        state_size,
        seen_levels=SeenLevels.from_text(metadata.get("trained_on", "unknown")),
        decisions=parse_count(metadata.get("decisions", "")),
        requires_action_mask=metadata.get("action_mask") == "required",
    )


def _create_session(model_bytes: bytes, source_name: str) -> Any:
    if not find_spec("onnxruntime"):
        raise LabError(f"{source_name} is an ONNX file, which needs: pip install onnxruntime.")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(model_bytes, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exception classes have no common base.
        raise LabError(f"onnxruntime cannot open {source_name}: {error!s:.200}") from None


class _OnnxPolicy(NetworkPolicy):
    def __init__(self, model: OnnxModel, sampled: bool) -> None:
        if sampled and model.game.bounds:
            raise LabError(
                f"{model.source_name} outputs continuous actions, so sampled does not apply."
            )
        super().__init__(model.game, model.encoding.frames, model.state_size, sampled)
        self._model, session = model, model.session
        self._outputs = [session.get_outputs()[0].name, *["next_state"] * bool(model.state_size)]
        has_fixed_batch = any(isinstance(node.shape[0], int) for node in session.get_inputs())
        self.copies = 1 if has_fixed_batch else model.game.copies
        self._observations: Sequence[bytes] = ()
        self._output_actions: list[int] = []

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[Any]:
        self._observations = observations  # `forward` receives only their concatenated bytes
        actions = super().act(env_indices, observations)
        # An action mask selects among logits. It must not replace an action that the model chose.
        return self._output_actions or actions

    def forward(
        self, observations: bytes, states: Array | None = None
    ) -> tuple[Array, Array | None]:
        model = self._model
        input_feed = model.encoding.encode(observations, self._observations)
        batch_size = len(next(iter(input_feed.values())))
        if states is not None:
            input_feed["state"] = states.T.astype(np.float32)
        try:
            output, *next_states = model.session.run(self._outputs, input_feed)
            output = np.asarray(output, float).reshape(batch_size, -1)
        except Exception as error:
            raise LabError(f"onnxruntime cannot run {model.source_name}: {error!s:.200}") from None
        decoded_output = model.decoder.decode(output, sampled=not self.deterministic)
        if model.decoder.has_discrete_actions(output):
            self._output_actions = decoded_output.argmax(1).tolist()
        return decoded_output.T, next_states[0].T if next_states else None
