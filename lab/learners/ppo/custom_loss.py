"""A user's `policy_loss` hook. autograd differentiates it as far as the network's outputs."""

from typing import Any, NamedTuple

import numpy as np

from lab.errors import LabError
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.rollout_buffer import Batch
from lab.nn import Array
from lab.plugins import CodeError, Function, make_code_error


class LossBatch(NamedTuple):
    """The argument of `policy_loss`. Each array has shape [samples]."""

    log_prob: Any
    """The log-probability of the action that was taken, under the current policy."""
    old_log_prob: Array
    """The log-probability of that action under the policy that took it."""
    entropy: Any
    """The entropy of the current policy."""
    advantages: Array
    """The advantages, normalised over the minibatch."""
    returns: Array
    """The critic's targets, in scaled reward. With gae_lambda 1, the discounted returns."""
    values: Array
    """The critic's estimates when the actions were taken."""
    settings: PpoSettings
    """The run's settings, such as `settings.clip`."""

    @property
    def ratio(self) -> Any:
        """The new probability of the action divided by the old one."""
        import autograd.numpy

        return autograd.numpy.exp(self.log_prob - self.old_log_prob)


def compute_custom_loss(
    function: Function, settings: PpoSettings, batch: Batch, log_prob: Array, entropy: Array
) -> tuple[float, Array, Array]:
    """Return the loss summed over `batch`, and its gradients for `log_prob` and `entropy`.

    `function` may return the mean loss, or one loss for each sample. All arrays are [samples].
    """
    from autograd import make_vjp
    from autograd.tracer import isbox

    # The hook receives copies, so that an in-place change cannot affect a later epoch.
    old_log_prob, advantages, returns, values = map(
        np.copy, (batch.old_log_prob, batch.advantages, batch.returns, batch.values)
    )

    def call_hook(outputs: tuple[Array, Array]) -> Any:
        loss = function(
            LossBatch(outputs[0], old_log_prob, outputs[1], advantages, returns, values, settings)
        )
        if not isbox(loss):
            raise CodeError("policy_loss must return a loss that depends on batch.log_prob.")
        return loss

    try:
        backpropagate, losses = make_vjp(call_hook)((log_prob, entropy))
        if np.shape(losses) not in ((), log_prob.shape):
            raise CodeError("policy_loss must return one number, or one for each sample.")
        grad_losses = np.full_like(losses, len(log_prob) / np.size(losses))
        grad_log_prob, grad_entropy = backpropagate(grad_losses)
    except LabError:
        raise
    except Exception as error:
        code_error = make_code_error("policy_loss", error)
        # Plain numpy converts autograd's ArrayBox to an array of objects.
        if "ArrayBox" in str(error) or "dtype('O')" in str(error):
            code_error.args = (
                f"{code_error} Use autograd.numpy in place of numpy: import autograd.numpy as np",
            )
        raise code_error from error
    loss_sum = float(np.mean(losses)) * len(log_prob)
    return loss_sum, grad_log_prob.astype("f4"), grad_entropy.astype("f4")
