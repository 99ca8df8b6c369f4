"""An autoregressive LSTM policy, trained by REINFORCE."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from .prior import Prior, draw

HIDDEN = 32
BASELINE_MEMORY = 0.5


@contextmanager
def _one_thread() -> Iterator[None]:
    """The workers have the cores. Threads that share such small steps would mostly wait for each other's turn."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Policy(nn.Module):
    """Each decision's distribution, given the choices before it. It starts out as the prior."""

    prior: Tensor

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        decisions, widest = prior.shape
        self.tokens = nn.Parameter(torch.randn(decisions, widest, HIDDEN))  # the choice before each decision
        self.lstm = nn.LSTMCell(HIDDEN, HIDDEN)
        self.weights = nn.Parameter(torch.zeros(decisions, HIDDEN, widest))
        self.biases = nn.Parameter(torch.zeros(decisions, widest))
        self.register_buffer("prior", torch.from_numpy(prior).float())

    def forward(self, decision: int, previous: Tensor, state: tuple[Tensor, Tensor] | None) -> tuple[Tensor, tuple]:
        """(batch, options) log-probabilities, and the next state."""
        state = self.lstm(self.tokens[decision, previous], state)
        logits = state[0] @ self.weights[decision] + self.biases[decision] + self.prior[decision]
        return logits.log_softmax(-1), state

    def log_probabilities(self, choices: Tensor) -> Tensor:
        """(batch, decisions, options), along the given (batch, decisions) choices."""
        previous, state, steps = torch.zeros_like(choices[:, 0]), None, []
        for decision, choice in enumerate(choices.T):
            log_p, state = self(decision, previous, state)
            steps.append(log_p)
            previous = choice
        return torch.stack(steps, 1)


class Reinforce:
    def __init__(self, prior: Prior, lr: float, entropy: float, seed: int) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.policy = Policy(prior)
        self.optimizer = torch.optim.Adam(self.policy.parameters(), lr)
        self.entropy_bonus = entropy
        self.baseline: Tensor | None = None

    @_one_thread()
    @torch.no_grad()
    def ask(self, rng: Generator, count: int) -> np.ndarray:
        choices, state = [np.zeros(count, np.int64)], None
        for decision in range(len(self.policy.prior)):
            log_p, state = self.policy(decision, torch.from_numpy(choices[-1]), state)
            choices.append(draw(log_p.numpy(), rng))
        return np.stack(choices[1:], 1)

    @_one_thread()
    def tell(self, choices: Sequence[Sequence[int]], rewards: Sequence[float | None]) -> None:
        worst = min((reward for reward in rewards if reward is not None), default=None)
        if worst is None:
            return
        told = torch.tensor([worst if reward is None else reward for reward in rewards], dtype=torch.float32)
        baseline = told.mean() if self.baseline is None else self.baseline
        self.baseline = torch.lerp(told.mean(), baseline, BASELINE_MEMORY)
        # Rewards differ by hundredths on one dataset and by tenths on another; the bonus must mean the same on both.
        advantages = (told - baseline) / (told - baseline).square().mean().sqrt().clamp_min(1e-8)

        tokens = torch.from_numpy(np.array(choices))
        log_p = self.policy.log_probabilities(tokens)
        chosen = log_p.gather(2, tokens[..., None]).sum((1, 2))
        entropy = -(log_p.exp() * (log_p - self.policy.prior)).sum((1, 2))  # relative to the prior
        self.optimizer.zero_grad()
        (-(advantages * chosen + self.entropy_bonus * entropy).mean()).backward()
        self.optimizer.step()
